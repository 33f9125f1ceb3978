{# Hopper's warp-group products, for one tile. The copy engine streams the weights through `stages` of local memory.
   The rows are copied there too if `staged`; otherwise they come through registers, where they can be converted, split
   or gathered. A step is `halves` × 64 bytes deep, and an instruction 32. #}
{% set span = width * (8 if staged else 4) %}
{% include "gemm/fragments.cl" %}
{% set count = 4 * slices %}
{% set tall = threads // 2 * blocks %}
{% set plane = 8 * slices * 64 * halves %}
{% set row_bytes = tall * 128 if staged else 0 %}
{% set stage = row_bytes + plane * planes %}
{% set used = [stages, steps] | min %}
{# With stages to spare, one step's products run on while the next step is started. #}
{% set running = 1 if staged and stages > 3 else 0 %}
{% set ahead = stages - 1 - running if steps > stages else steps %}

// Adds (or, unless `adds`, writes) a product of 64 rows by {{ 8 * slices }} columns, spread over four warps, to `sums`.
INLINE void $wgmma(float *sums, {{ "ulong" if staged else "const uint *" }} a, ulong b, int adds) {
    asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %{{ count + 1 }}, 0;\n"
        "//@ wgmma.mma_async.sync.aligned.m64n{{ 8 * slices }}k{{ 8 if type == 'tf32' else 16 }}.f32.{{ type }}.{{ type }} "
        "{ {%- for i in range(count) %}%{{ i }}{{ ", " if not loop.last }}{% endfor -%} }, "
        "{{ "%%%d" % (count + 2) if staged else "{%%%d, %%%d, %%%d, %%%d}" % (count + 2, count + 3, count + 4, count + 5) }}, %{{ count }}, "
        "adds, 1, 1{{ "" if type == "tf32" else ", 0, 0" if staged else ", 0" }};\n}"
        : {% for i in range(count) %}"+f"(sums[{{ i }}]){{ ", " if not loop.last }}{% endfor +%}
        : "l"(b), "r"(adds), {{ '"l"(a)' if staged else '"r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3])' }});
}

// The weights lie in blocks of 8 columns by 16 bytes, those of one depth {{ 512 * halves }} bytes apart.
INLINE ulong $weights_at(uint address) { return (address & 0x3ffff) >> 4 | 8UL << 16 | {{ 32 * halves }}UL << 32; }
// Rows are 128 bytes long, with their eight pieces swizzled by the row's number.
INLINE ulong $rows_at(uint address) { return (address & 0x3ffff) >> 4 | 1UL << 16 | 64UL << 32 | 1UL << 62; }
// Each stage has a signal, after the last stage, that flips when its weights have arrived.
INLINE uint $signal(uint base, uint step) { return base + {{ used * stage }} + step % {{ stages }} * 8; }

INLINE void $copy_weights(uint base, global const uchar *packed, uint step) {
    if (get_local_id(0) == 0 && step < {{ steps }})
        copy_bulk(base + step % {{ stages }} * {{ stage }} + {{ row_bytes }}, packed + step * {{ plane * planes }}, {{ plane * planes }}, $signal(base, step));
}
{% if staged %}

// Starts copying one of a work-item's pieces of a step.
INLINE void $copy_row({{ parameters }}, uint base, int group, const $Row *places, uint step, int i) {
    const uint id = get_local_id(0), to = base + step % {{ stages }} * {{ stage }} + (id / 8 + i * {{ threads // 8 }}) * 128 + (id ^ id / 8) % 8 * 16;
    const uint2 at = $split(step * {{ span }}, id % 8 * {{ width }});
    int offset;
    const bool inside = $find(group, places[i], at.x, at.y, &offset);
    copy_async(step < {{ steps }}, to, source + (inside ? offset : 0), inside ? 16 : 0);
}
{% endif %}

{% macro fetch_rows(step) %}
        #pragma unroll
        for (int i = 0; i < {{ 2 * blocks * halves }}; i++)
            next[i] = $fragment({{ arguments }}, group, places[i % {{ 2 * blocks }}], $split((({{ step }}) * {{ halves }} + i / {{ 2 * blocks }}) * {{ span }}, lane % 4 * {{ width }}));
{%- endmacro %}
{% macro pin(sums) %}
    #pragma unroll
    for (int i = 0; i < {{ blocks * count }}; i++) PIN_FLOAT({{ sums }}[i]);
{%- endmacro %}
{{ body }} {
    const uint id = get_local_id(0), lane = id % 32, base = (uint)(size_t)scratch;
    const int group = (uint)column / {{ panels }}, panel = (uint)column % {{ panels }};
    const int m = row + id / 32 * {{ 16 * blocks }} + lane / 4, n = panel * {{ 8 * slices }} + lane % 4 * {{ 2 * bundle }};
    global const uchar *packed = (global const uchar *)weights + (size_t)column * {{ steps * plane * planes }};
    if (id == 0) {
        #pragma unroll
        for (int step = 0; step < {{ used }}; step++) new_signal($signal(base, step));
        show_writes();
    }
    #pragma unroll
    for (int step = 0; step < {{ ahead }}; step++) $copy_weights(base, packed, step);
{% if staged %}
    // A stage holds the rows block by block, but a warp's blocks are neighbours in the tensor.
    $Row places[{{ 4 * blocks }}];
    #pragma unroll
    for (int i = 0; i < {{ 4 * blocks }}; i++) {
        const int r = id / 8 + i % 4 * {{ threads // 8 }};
        places[i] = $locate(min(row + (r / 16 * {{ blocks }} + i / 4) * 16 + r % 16, row_end - 1));
    }
    #pragma unroll
    for (int i = 0; i < {{ ahead * 4 * blocks }}; i++) {
        $copy_row({{ arguments }}, base, group, places, i / {{ 4 * blocks }}, i % {{ 4 * blocks }});
        if ((i + 1) % {{ 4 * blocks }} == 0) close_copies();
    }
{% else %}
    $Row places[{{ 2 * blocks }}];
    #pragma unroll
    for (int i = 0; i < {{ 2 * blocks }}; i++) places[i] = $locate(min(m + 8 * i, row_end - 1));
    uint4 next[{{ 2 * blocks * halves }}];
{{ fetch_rows(0) }}
{% endif %}
    $prefetch_operands({{ arguments }}, group, m, n, row_end);
    float sums[{{ blocks * count }}]{{ ", part[%d]" % (blocks * count) if type == "tf32" }};
    #pragma unroll
    for (int i = 0; i < {{ blocks * count }}; i++) sums[i] = {{ "part[i] = " if type == "tf32" }}0.0f;
{{ pin("part" if type == "tf32" else "sums") }}

    #pragma unroll 1
    for (uint step = 0; step < {{ steps }}; step++) {
{% if staged %}
        AWAIT_COPIES({{ ahead - 1 }});
        show_writes();
{% endif %}
        barrier(CLK_LOCAL_MEM_FENCE);
{% if steps > stages %}
        $copy_weights(base, packed, step + {{ ahead }});
{% endif %}
        await_signal($signal(base, step), step / {{ stages }} % 2);
        const uint at = base + step % {{ stages }} * {{ stage }};
        const ulong b = $weights_at(at + {{ row_bytes }});
{% if staged %}
        const ulong a = $rows_at(at + id / 128 * 8192);
        open_products();
        // Each kind of instruction keeps a warp waiting while its queue is full, so they take turns.
        #pragma unroll
        for (int i = 0; i < {{ 4 * blocks }}; i++) {
            $wgmma(sums + i % {{ blocks }} * {{ count }}, a + i % {{ blocks }} * {{ 4 * threads }} + i / {{ blocks }} * 2, b + i / {{ blocks }} * 16, 1);
            if (i == {{ 4 * blocks - 1 }}) close_products();
  {% if steps > stages %}
            $copy_row({{ arguments }}, base, group, places, step + {{ ahead }}, i);
  {% endif %}
        }
        close_copies();
{% else %}
  {% set operands = 2 * halves * blocks %}
        uint a[{{ planes }}][{{ operands }}][4];
        #pragma unroll
        for (int i = 0; i < {{ operands }}; i++) {
            const int depth = i / {{ blocks }}, upper = depth / 2 * {{ 2 * blocks }} + i % {{ blocks }} * 2;
            const uint4 whole = $operand(next[upper], next[upper + 1], depth % 2);
  {% for words in (["$leading(whole)", "$remainder(whole)"] if type == "tf32" else ["whole"]) %}
    {% set mine = "a[%d][i]" % loop.index0 %}
    {% for j in range(4) %}
            {{ mine }}[{{ j }}] = {{ words }}.s{{ j }}; PIN_WORD({{ mine }}[{{ j }}]);
    {% endfor %}
  {% endfor %}
        }
  {% if steps > 1 %}
{{ fetch_rows("step + 1") }}
  {% endif %}
        open_products();
  {% if type == "tf32" %}
        // Tensor cores round their sums towards 0, so they get only a short one, small terms first.
    {% for left, right in ((1, 0), (0, 1), (0, 0)) %}
        #pragma unroll
        for (int i = 0; i < {{ operands }}; i++)
            $wgmma(part + i % {{ blocks }} * {{ count }}, a[{{ left }}][i], b + {{ right * plane // 16 }} + i / {{ blocks }} * 16, {{ "i >= %d" % blocks if loop.first else 1 }});
    {% endfor %}
  {% else %}
        #pragma unroll
        for (int i = 0; i < {{ operands }}; i++) $wgmma(sums + i % {{ blocks }} * {{ count }}, a[0][i], b + i / {{ blocks }} * 16, 1);
  {% endif %}
        close_products();
{% endif %}
        AWAIT_PRODUCTS({{ running }});
{% if type == "tf32" %}
{{ pin("part") }}
        #pragma unroll
        for (int i = 0; i < {{ blocks * count }}; i++) sums[i] += part[i];
{% endif %}
    }
    AWAIT_PRODUCTS(0);
{{ pin("sums") }}
    $finish_all({{ arguments }}, sums, group, m, n, row_end);
}
