{# How a GPU's work-group waits for the launches before its own: see resident_gpu.cl. A body that `awaits` calls this itself,
   once all that does not depend on them is under way. A second call for the same tile is only a barrier. #}
{% if resident %}
typedef struct { volatile global uint *done, *drawn; uint awaited, next_ticket; } Turn;

INLINE void await_earlier(Turn *turn) {
    if (get_local_id(0) == 0) {
        // About a minute: a fault then ends in an error, and does not hold the GPU for ever.
        #pragma unroll 1
        for (uint spins = 0; published(turn->done) < turn->awaited; spins++) if (spins == 1 << 27) give_up();
        // By now all work-groups hold a ticket, so the next is unlikely to be for the same launch.
        if (turn->awaited) turn->next_ticket = draw(turn->drawn);
    }
    turn->awaited = 0;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}
{% else %}
// Each body is a kernel of its own after all, so they are done already.
typedef void Turn;
INLINE void await_earlier(Turn *turn) { barrier(CLK_LOCAL_MEM_FENCE); }
{% endif %}
