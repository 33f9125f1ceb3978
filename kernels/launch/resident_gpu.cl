{# Many launches as one kernel. A work-group draws the next tile's number, waits until the tiles of earlier launches are
   done, and computes its own. The lowest tile that is not done is always the turn of a running work-group, so it cannot
   deadlock, however few work-groups the device runs at once. #}
{% from "launch/record.cl" import compute, head %}
enum { DRAWN = 0, DONE = 32, LEFT = 64 };  // counters, in cache lines of their own
{{ head(target, buffers) }} {
    local uint4 scratch[{{ local_bytes // 16 + 1 }}] __attribute__((aligned(128)));
    // Each wait empties the first-level cache, so what a work-group needs to find its way is kept in local memory.
    local ulong table[{{ table_length }}];
    global uchar *local buffers[{{ buffers }}];
    local uint drawn;
    const uint id = get_local_id(0);
    for (int i = id; i < {{ table_length }}; i += {{ target.group }}) table[i] = records[i];
    if (id == 0) {
        {% for number in range(buffers) %}buffers[{{ number }}] = buffer{{ number }}; {% endfor +%}
        drawn = draw(counters + DRAWN);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    local const ulong *record = table + first_launch * {{ record_length }};
    const uint first = record[FIRST], end = table[(end_launch - 1) * {{ record_length }} + END];
    for (uint ticket; (ticket = first + drawn) < end;) {
        while (ticket >= (uint)record[END]) record += {{ record_length }};
        const uint tile = ticket - record[FIRST], awaited = record[FIRST] - first;
        Turn turn = {counters + DONE, counters + DRAWN, awaited, 0};

        {{ compute(target, bodies) | indent(8) }}

        if (id == 0) drawn = awaited ? turn.next_ticket : draw(counters + DRAWN);
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        if (id == 0) publish(counters + DONE);
    }

    // The last to leave resets the counters for the next run.
    if (id == 0 && draw(counters + LEFT) == get_num_groups(0) - 1) {
        atomic_xchg(counters + DRAWN, 0);
        atomic_xchg(counters + LEFT, 0);
        atomic_sub(counters + DONE, end - first);
    }
}
