{# Many launches as one kernel. The tiles of all of them are numbered in order, and a work-group draws the next number,
   waits until the tiles of earlier launches are done, and computes its own. It only ever waits for tiles that some
   running work-group has drawn, so it cannot deadlock, however few work-groups the device runs at once.

   A record of the table describes a launch: its tiles, its body, its grid, then a buffer and an offset for each tensor. #}
enum { FIRST, END, BODY_NUMBER, ROWS, COLUMNS, TILE_ROWS, TILE_COLUMNS, ACROSS, TENSORS };
enum { DRAWN = 0, DONE = 32 };  // counters, in cache lines of their own

// On a busy machine, the thread that is waited for may need this one's core.
INLINE void wait_a_little(uint spins) {
#ifdef __x86_64__
    __asm__ volatile("pause");
#ifdef __linux__
    long sched_yield = 24;
    if (spins % 64 == 0) __asm__ volatile("syscall" : "+a"(sched_yield) : : "rcx", "r11", "memory");
#endif
#endif
}

__attribute__((reqd_work_group_size({{ threads }}, 1, 1)))
kernel void resident(
    volatile global uint *counters, global const ulong *restrict table, uint first_launch, uint end_launch
{%- for number in range(buffers) %}, global uchar *buffer{{ number }}{% endfor %}, local uchar *scratch) {
    global uchar *const buffers[] = { {% for number in range(buffers) %}buffer{{ number }}, {% endfor %} };
    global const ulong *record = table + first_launch * {{ record_length }};
    const uint first = record[FIRST], end = table[(end_launch - 1) * {{ record_length }} + END];
    for (;;) {
        const uint ticket = first + atomic_inc(counters + DRAWN);
        if (ticket >= end) {
            // The last to leave resets the counters for the next run.
            if (ticket == end + get_num_groups(0) - 1) {
                atomic_xchg(counters + DRAWN, 0);
                atomic_xchg(counters + DONE, 0);
            }
            return;
        }
        while (ticket >= record[END]) record += {{ record_length }};
        for (uint spins = 1; counters[DONE] < record[FIRST] - first; spins++) wait_a_little(spins);
        atomic_or(counters + DONE, 0);  // orders the reads below after the wait

        const uint tile = ticket - record[FIRST];
        const int row = tile / (uint)record[ACROSS] * record[TILE_ROWS], column = tile % (uint)record[ACROSS] * record[TILE_COLUMNS];
        const int row_end = min(row + record[TILE_ROWS], record[ROWS]), column_end = min(column + record[TILE_COLUMNS], record[COLUMNS]);
        switch (record[BODY_NUMBER]) {
{% for body in bodies %}
        case {{ loop.index0 }}:
            {{ body.name }}(
  {% for argument in body.arguments %}
                ({{ argument.type }})(buffers[record[TENSORS + {{ 2 * loop.index0 }}]] + record[TENSORS + {{ 2 * loop.index0 + 1 }}]),
  {% endfor %}
                (local uchar *)scratch, row, row_end, column, column_end);
            break;
{% endfor %}
        }
        atomic_inc(counters + DONE);
    }
}
