{# What the kernels on Hopper's warp-group products share. #}

{# Adds (or, unless `adds`, writes) a product of 64 rows by 8 × `slices` columns, spread over four warps, to `sums`.
   The rows are `described` in local memory, or else in registers. #}
{% macro instruction(name, slices, type, described) %}
{% set count = 4 * slices %}
INLINE void {{ name }}(float *sums, {{ "ulong " if described else "const uint *" }}a, ulong b, int adds) {
    asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %{{ count + 1 }}, 0;\n"
        "//@ wgmma.mma_async.sync.aligned.m64n{{ 8 * slices }}k{{ 8 if type == 'tf32' else 16 }}.f32.{{ type }}.{{ type }} "
        "{ {%- for i in range(count) %}%{{ i }}{{ ", " if not loop.last }}{% endfor -%} }, "
        "{{ "%%%d" % (count + 2) if described else "{%%%d, %%%d, %%%d, %%%d}" % (count + 2, count + 3, count + 4, count + 5) }}, %{{ count }}, "
        "adds, 1, 1{{ "" if type == "tf32" else ", 0, 0" if described else ", 0" }};\n}"
        : {% for i in range(count) %}"+f"(sums[{{ i }}]){{ ", " if not loop.last }}{% endfor +%}
        : "l"(b), "r"(adds), {{ '"l"(a)' if described else '"r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3])' }});
}
{% endmacro %}

{% macro pin(sums, count) %}
    #pragma unroll
    for (int i = 0; i < {{ count }}; i++) PIN_FLOAT({{ sums }}[i]);
{%- endmacro %}

{% macro set_operand(words, value) %}
{% for j in range(4) %}{{ words }}[{{ j }}] = {{ value }}.s{{ j }}; PIN_WORD({{ words }}[{{ j }}]);{{ " " if not loop.last }}{% endfor %}
{%- endmacro %}

{# The copy engine streams each step's weights through a ring of slots at the start of the local memory, `base`. The
   slots are followed by 16 bytes for each: a signal that flips when it is filled, and a count of the warps that are
   done with it. `source` and `size` are expressions of the `step`. #}
{% macro weight_ring(ring, parameters, arguments, threads, source, size) %}
INLINE uint $slot(uint base, uint step) { return base + step % {{ ring.slots }} * {{ ring.slot_bytes }}; }
INLINE uint $signal(uint base, uint step) { return base + {{ ring.slots * ring.slot_bytes }} + step % {{ ring.slots }} * 16; }

INLINE void $request({{ parameters }}, uint base, int column, uint step) {
    copy_bulk($slot(base, step), {{ source }}, {{ size }}, $signal(base, step));
}

// Requests the first steps. A barrier must come between this and the first wait.
INLINE void $open_ring({{ parameters }}, local uchar *scratch, int column, int requests) {
    if (get_local_id(0) > 0) return;
    #pragma unroll
    for (int step = 0; step < {{ ring.slots }}; step++) {
        new_signal($signal(local_address(scratch), step));
        *(local uint *)(scratch + $signal(8, step)) = 0;
    }
    show_writes();
    #pragma unroll
    for (int step = 0; step < requests; step++) $request({{ arguments }}, local_address(scratch), column, step);
}

// A step's weights lie in blocks of 8 columns by 16 bytes, `pieces` of them for the same columns.
INLINE uint2 $weights(uint base, uint step, uint pieces) { return describe_blocks($slot(base, step), 128, 128 * pieces); }
INLINE uint2 $await_weights(uint base, uint step, uint pieces) {
    await_signal($signal(base, step), step / {{ ring.slots }} % 2);
    return $weights(base, step, pieces);
}

// The last warp to be done with a step fills its slot again, so that none waits for another.
INLINE void $release({{ parameters }}, uint base, int column, uint step) {
    if (step < {{ ring.steps - ring.slots }}u && get_local_id(0) % 32 == 0)
        if (count_round($signal(base, step) + 8, {{ threads // 32 - 1 }}) == {{ threads // 32 - 1 }}) $request({{ arguments }}, base, column, step + {{ ring.slots }});
}
{% endmacro %}
