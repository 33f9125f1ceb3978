{# Hopper's warp-group products. The weights stream through `stages` of local memory. The rows do too if `staged`;
   otherwise they come through registers, where they can be converted, split or gathered.
   A step is `halves` × 64 bytes deep, and an instruction 32. #}
{% include "gemm/fragments.cl" %}
{% set count = 4 * slices %}
{% set tall = threads // 2 * blocks %}
{% set plane = 8 * slices * 64 * halves %}
{% set chunks = plane * planes // 16 %}
{% set row_bytes = tall * 128 if staged else 0 %}
{% set stage = row_bytes + plane * planes %}
{# With stages to spare, one step's products run on while the next step is started. #}
{% set running = 1 if staged and stages > 3 else 0 %}
{% set ahead = stages - 1 - (running if steps > stages else 0) %}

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

// Starts copying a step to its stage.
INLINE void $copy({{ parameters }}, uint to, global const uint4 *packed, int group, const $Row *places, int step) {
    const uint id = get_local_id(0);
    if (step < {{ steps }}) {
{% if staged %}
        const uint k = (step * 8 + id % 8) * {{ width }};
        #pragma unroll
        for (int i = 0; i < {{ 4 * blocks }}; i++) {
            int offset;
            const bool inside = $find(group, places[i], k / {{ padded_run }}, k % {{ padded_run }}, &offset);
            copy_async(to + (id / 8 + i * {{ threads // 8 }}) * 128 + (id ^ id / 8) % 8 * 16, source + (inside ? offset : 0), inside ? 16 : 0);
        }
{% endif %}
        #pragma unroll
        for (int i = 0; i < {{ chunks }}; i += {{ threads }})
            if (i + {{ threads }} <= {{ chunks }} || i + id < {{ chunks }}) copy_async(to + {{ row_bytes }} + (i + id) * 16, packed + step * {{ chunks }} + i + id, 16);
    }
    close_copies();
}

{% macro fetch_rows(step) %}
            #pragma unroll
            for (int i = 0; i < {{ 2 * blocks * halves }}; i++)
                next[i] = $fragment({{ arguments }}, group, places[i % {{ 2 * blocks }}], ((({{ step }}) * {{ halves }} + i / {{ 2 * blocks }}) * 4 + lane % 4) * {{ width }});
{% endmacro %}
{% macro pin(sums) %}
            #pragma unroll
            for (int i = 0; i < {{ blocks * count }}; i++) PIN_FLOAT({{ sums }}[i]);
{% endmacro %}
{{ body }} {
    const uint id = get_local_id(0), lane = id % 32, base = (uint)(size_t)scratch;

    for (int top = row; top < row_end; top += {{ tall }})
    for (int c = column; c < column_end; c++) {
        const int group = (uint)c / {{ panels }}, panel = (uint)c % {{ panels }};
        const int m = top + id / 32 * {{ 16 * blocks }} + lane / 4;
        global const uint4 *packed = (global const uint4 *)weights + c * {{ steps * chunks }};
{% if staged %}
        // A stage holds the rows block by block, but a warp's blocks are neighbours in the tensor.
        $Row places[{{ 4 * blocks }}];
        #pragma unroll
        for (int i = 0; i < {{ 4 * blocks }}; i++) {
            const int r = id / 8 + i % 4 * {{ threads // 8 }};
            places[i] = $locate(min(top + (r / 16 * {{ blocks }} + i / 4) * 16 + r % 16, row_end - 1));
        }
{% else %}
        $Row places[{{ 2 * blocks }}];
        #pragma unroll
        for (int i = 0; i < {{ 2 * blocks }}; i++) places[i] = $locate(min(m + 8 * i, row_end - 1));
        uint4 next[{{ 2 * blocks * halves }}];
{{ fetch_rows(0) }}
{% endif %}
        #pragma unroll
        for (int step = 0; step < {{ ahead }}; step++) $copy({{ arguments }}, base + step * {{ stage }}, packed, group, places, step);
        const int n = panel * {{ 8 * slices }} + lane % 4 * {{ 2 * bundle }};
        $prefetch_operands({{ arguments }}, group, m, n, row_end);
        float sums[{{ blocks * count }}];
        #pragma unroll
        for (int i = 0; i < {{ blocks * count }}; i++) sums[i] = 0.0f;
{% if type == "tf32" %}
        float part[{{ blocks * count }}];
        #pragma unroll
        for (int i = 0; i < {{ blocks * count }}; i++) part[i] = 0.0f;
{% endif %}
{{ pin("part" if type == "tf32" else "sums") }}
        #pragma unroll 1
        for (uint step = 0; step < {{ steps }}; step++) {
            AWAIT_COPIES({{ ahead - 1 }});
            show_to_tensor_cores();
            barrier(CLK_LOCAL_MEM_FENCE);
            const uint at = base + step % {{ stages }} * {{ stage }};
            const ulong b = $weights_at(at + {{ row_bytes }});
{% if staged %}
            const ulong a = $rows_at(at + id / 128 * 8192);
            open_products();
            #pragma unroll
            for (int i = 0; i < {{ 4 * blocks }}; i++)
                $wgmma(sums + i % {{ blocks }} * {{ count }}, a + i % {{ blocks }} * {{ 4 * threads }} + i / {{ blocks }} * 2, b + i / {{ blocks }} * 16, 1);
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
{% endif %}
            close_products();
{% if not staged and steps > 1 %}
{{ fetch_rows("step + 1") }}
{% endif %}
            $copy({{ arguments }}, base + (step + {{ ahead }}) % {{ stages }} * {{ stage }}, packed, group, places, step + {{ ahead }});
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
        if (c + 1 < column_end || top + {{ tall }} < row_end) barrier(CLK_LOCAL_MEM_FENCE);
    }
}
