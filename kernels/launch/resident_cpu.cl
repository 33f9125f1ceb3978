{# Many launches as one kernel. Each work-group has a share of every launch's tiles, the same part of each, so that a
   core mostly reads what it wrote itself. After its own it takes what is left of the others'. It waits only for tiles
   that a running work-group has taken, so it cannot deadlock, however few work-groups the device runs at once. #}
{% from "launch/record.cl" import compute, head %}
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

// Counters, in cache lines of their own. Each share has one, which holds the number after the last tile taken from it.
enum { APART = 32, DONE = 0, LEFT = APART, SHARES = 2 * APART };
{{ head(target, buffers) }} {
    global uchar *const buffers[] = { {% for number in range(buffers) %}buffer{{ number }}, {% endfor %} };
    const uint groups = get_num_groups(0), first = records[first_launch * {{ record_length }} + FIRST];
    for (uint launch = first_launch; launch < end_launch; launch++) {
        global const ulong *record = records + launch * {{ record_length }};
        const ulong tiles = record[END] - record[FIRST];
        for (uint spins = 1; counters[DONE] < record[FIRST] - first; spins++) wait_a_little(spins);

        uint done = 0;
        for (uint visit = 0; visit < groups && counters[DONE] + done < record[END] - first; visit++) {
            const uint share = (get_group_id(0) + visit) % groups;
            const uint start = record[FIRST] + (tiles * share + groups - 1) / groups;
            const uint end = record[FIRST] + (tiles * share + tiles + groups - 1) / groups;
            volatile global uint *taken = counters + SHARES + share * APART;
            for (uint seen, number; seen = *taken, (number = seen > start ? seen : start) < end;) {
                if (atomic_cmpxchg(taken, seen, number + 1) != seen) continue;  // this also orders reads after the wait
                const uint tile = number - record[FIRST];
                {{ compute(target, bodies) | indent(16) }}
                done++;
            }
        }
        if (done) atomic_add(counters + DONE, done);
    }

    // The last to leave resets the counters for the next run.
    if (atomic_inc(counters + LEFT) == groups - 1)
        for (uint i = 0; i < SHARES + groups * APART; i += APART) counters[i] = 0;
}
