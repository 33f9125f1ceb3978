{# Many launches as one kernel. The tiles of all of them are numbered in order, and a work-group draws the next number,
   waits until the tiles of earlier launches are done, and computes its own. The lowest tile that is not done is always
   the turn of a running work-group, so it cannot deadlock, however few work-groups the device runs at once.

   A record of the table describes a launch: its tiles, its body, then a buffer and an offset for each tensor. #}
{% from "launch/region.cl" import region %}
enum { FIRST, END, BODY_NUMBER, TENSORS };
enum { DRAWN = 0, DONE = 32, LEFT = 64 };  // counters, in cache lines of their own
{% if target.is_cpu %}

// On a busy machine, the thread that is waited for may need this one's core.
// It stays apart because PoCL 5 crashes on assembly in a kernel's own code.
BODY void wait_a_little(uint spins) {
    STAY_APART;
#ifdef __x86_64__
    __asm__ volatile("pause");
#ifdef __linux__
    long sched_yield = 24;
    if (spins % 64 == 0) __asm__ volatile("syscall" : "+a"(sched_yield) : : "rcx", "r11", "memory");
#endif
#endif
}
{% endif %}

__attribute__((reqd_work_group_size({{ target.group }}, 1, 1)))
kernel void resident(
    volatile global uint *counters, global const ulong *restrict records, uint first_launch, uint end_launch
{%- for number in range(buffers) %}, global uchar *buffer{{ number }}{% endfor %}{{ ", local uchar *scratch" if target.is_cpu }}) {
{% if target.is_cpu %}
    global uchar *const buffers[] = { {% for number in range(buffers) %}buffer{{ number }}, {% endfor %} };
    global const ulong *table = records, *record = table + first_launch * {{ record_length }};
{% else %}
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
{% endif %}
    const uint first = record[FIRST], end = table[(end_launch - 1) * {{ record_length }} + END];
    for (uint ticket; (ticket = first + {{ "atomic_inc(counters + DRAWN)" if target.is_cpu else "drawn" }}) < end;) {
        while (ticket >= (uint)record[END]) record += {{ record_length }};
        const uint tile = ticket - record[FIRST], awaited = record[FIRST] - first;
{% if target.is_cpu %}
        for (uint spins = 1; counters[DONE] < awaited; spins++) wait_a_little(spins);
        atomic_or(counters + DONE, 0);  // orders the reads below after the wait
{% else %}
        Turn turn = {counters + DONE, counters + DRAWN, awaited, 0};
{% endif %}

        switch ((int)record[BODY_NUMBER]) {
{% for body in bodies %}
        case {{ loop.index0 }}: {
            {{ region(body, *body.extent) | indent(12) }}
  {% for argument in body.arguments %}
            {{ argument.type }}tensor{{ loop.index0 }} = ({{ argument.type }})(buffers[record[TENSORS + {{ 2 * loop.index0 }}]] + record[TENSORS + {{ 2 * loop.index0 + 1 }}]);
  {% endfor %}
  {% if not target.is_cpu and not body.awaits %}
            await_earlier(&turn);
  {% endif %}
            {{ body.name }}({% for argument in body.arguments %}tensor{{ loop.index0 }}, {% endfor %}(local uchar *)scratch, row, row_end, column, column_end{{ ", &turn" if not target.is_cpu }});
            break;
        }
{% endfor %}
        }

{% if target.is_cpu %}
        atomic_inc(counters + DONE);
{% else %}
        if (id == 0) drawn = awaited ? turn.next_ticket : draw(counters + DRAWN);
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        if (id == 0) publish(counters + DONE);
{% endif %}
    }

    // The last to leave resets the counters for the next run.
    if ({{ "id == 0 && " if not target.is_cpu }}{{ "atomic_inc" if target.is_cpu else "draw" }}(counters + LEFT) == get_num_groups(0) - 1) {
        atomic_xchg(counters + DRAWN, 0);
        atomic_xchg(counters + LEFT, 0);
        atomic_sub(counters + DONE, end - first);
    }
}
