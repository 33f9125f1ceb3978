{# How a GPU's work-group waits for the launches before its own: see resident.cl. A body that `awaits` calls this itself,
   once all that does not depend on them is under way. #}
{% if resident %}
enum { FIRST, END, BODY_NUMBER, NEXT_BUFFER, NEXT_OFFSET, NEXT_LINES, TENSORS };
enum { DRAWN = 0, DONE = 32, LEFT = 64 };  // counters, in cache lines of their own
{% endif %}
{% if resident and not target.is_cpu %}
typedef struct {
    volatile global uint *counters;
    local const ulong *record;
    global uchar *local *buffers;
    uint tile, awaited, next_ticket;
} Turn;

INLINE void await_earlier(Turn *turn) {
    const uint id = get_local_id(0);
    if (id == 0) {
        while (published(turn->counters + DONE) < turn->awaited) {}
        // By now all work-groups hold a ticket, so the next is unlikely to be for the same launch.
        if (turn->awaited) turn->next_ticket = draw(turn->counters + DRAWN);
    } else if (id >= 32) {
        local const ulong *record = turn->record;
        #pragma unroll 1
        for (uint line = turn->tile * {{ target.group - 32 }} + id - 32; line < (uint)record[NEXT_LINES]; line += (uint)(record[END] - record[FIRST]) * {{ target.group - 32 }})
            prefetch_line(turn->buffers[record[NEXT_BUFFER]] + record[NEXT_OFFSET] + line * 128);
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}
{% elif target.has_resident_groups %}
// Each body is a kernel of its own after all, so they are done already.
typedef void Turn;
INLINE void await_earlier(Turn *turn) { barrier(CLK_LOCAL_MEM_FENCE); }
{% endif %}
