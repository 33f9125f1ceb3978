{# Hopper's warp-group products, for one tile. If `staged`, the rows are copied into local memory, a stage for each slot
   of the weights; otherwise they come through registers, where they can be converted, split or gathered.
   A step is `halves` × 64 bytes deep, and an instruction 32. #}
{% from "gemm/warp_groups.cl" import instruction, pin, set_operand, weight_ring %}
{% set span = width * (8 if staged else 4) %}
{% include "gemm/fragments.cl" %}
{% set count = 4 * slices %}
{% set stage = threads * blocks * 64 if staged else 0 %}
{% set steps, stages = ring.steps, ring.slots %}
{# With stages to spare, one step's products run on while the next step is started. #}
{% set running = 1 if staged and stages > 3 else 0 %}
{% set ahead = stages - 1 - running if staged and steps > stages else stages %}
{{ instruction("$wgmma", slices, type, staged) }}
{{ weight_ring(ring, parameters, arguments, threads, "(global const uchar *)weights + ((size_t)column * %d + step) * %d" % (steps, ring.slot_bytes), ring.slot_bytes) }}
{% if staged %}
// Where one of a work-item's pieces of a step is staged.
INLINE uint $piece(uint step, int i) {
    const uint id = get_local_id(0);
    return step % {{ stages }} * {{ stage }} + (id / 8 + i * {{ threads // 8 }}) * 128 + (id ^ id / 8) % 8 * 16;
}

INLINE void $copy_row({{ parameters }}, uint rows, int group, const $Row *places, uint step, int i) {
    const uint2 at = $split(step * {{ span }}, get_local_id(0) % 8 * {{ width }});
    bool inside;
    global const void *from = $address({{ arguments }}, group, places[i], at.x, at.y, &inside);
    copy_async(step < {{ steps }}, rows + $piece(step, i), from, inside ? 16 : 0);
}
{% endif %}

{% macro fetch_rows(step) %}
        #pragma unroll
        for (int i = 0; i < {{ 2 * blocks * halves }}; i++)
            next[i] = $fragment({{ arguments }}, group, places[i % {{ 2 * blocks }}], $split((({{ step }}) * {{ halves }} + i / {{ 2 * blocks }}) * {{ span }}, lane % 4 * {{ width }}));
{%- endmacro %}
{% macro fetch_gates(step) %}
        #pragma unroll
        for (int i = 0; i < {{ 4 * blocks }}; i++)
            gates[i] = {{ gate.read("group", "places[i].number", "min((int)((%s) * 64 + id %% 8 * 8), %d)" % (step, product.run - 8)) }};
{%- endmacro %}
{{ body }} {
    const uint id = get_local_id(0), lane = id % 32, rows = local_address(scratch), base = rows + {{ stages * stage }};
    const int group = (uint)column / {{ panels }}, panel = (uint)column % {{ panels }};
    const int m = row + id / 32 * {{ 16 * blocks }} + lane / 4, n = panel * {{ 8 * slices }} + lane % 4 * {{ 2 * bundle }};
    $open_ring({{ arguments }}, scratch + {{ stages * stage }}, column, {{ ahead }});
{% if staged %}
    // A stage holds the rows block by block, but a warp's blocks are neighbours in the tensor.
    const uint own_rows = rows + warp_uniform(id / 128) * 8192;
    $Row places[{{ 4 * blocks }}];
    #pragma unroll
    for (int i = 0; i < {{ 4 * blocks }}; i++) {
        const int r = id / 8 + i % 4 * {{ threads // 8 }};
        places[i] = $locate(min(row + (r / 16 * {{ blocks }} + i / 4) * 16 + r % 16, row_end - 1));
    }
    #pragma unroll
    for (int i = 0; i < {{ ahead * 4 * blocks }}; i++) {
        $copy_row({{ arguments }}, rows, group, places, i / {{ 4 * blocks }}, i % {{ 4 * blocks }});
        if ((i + 1) % {{ 4 * blocks }} == 0) close_copies();
    }
  {% if gate %}
    ushort8 gates[{{ 4 * blocks }}];
{{ fetch_gates(0) }}
  {% endif %}
{% else %}
    $Row places[{{ 2 * blocks }}];
    #pragma unroll
    for (int i = 0; i < {{ 2 * blocks }}; i++) places[i] = $locate(min(m + 8 * i, row_end - 1));
    uint4 next[{{ 2 * blocks * halves }}];
{{ fetch_rows(0) }}
    barrier(CLK_LOCAL_MEM_FENCE);
{% endif %}
    $prefetch_operands({{ arguments }}, group, m, n, row_end);
    float sums[{{ blocks * count }}]{{ ", part[%d]" % (blocks * count) if type == "tf32" }};
    #pragma unroll
    for (int i = 0; i < {{ blocks * count }}; i++) sums[i] = {{ "part[i] = " if type == "tf32" }}0.0f;
{{ pin("part" if type == "tf32" else "sums", blocks * count) }}

    #pragma unroll 1
    for (uint step = 0; step < {{ steps }}; step++) {
{% if staged %}
        AWAIT_COPIES({{ ahead - 1 }});
  {% if gate %}
        #pragma unroll
        for (int i = 0; i < {{ 4 * blocks }}; i++) {
            local uint4 *piece = (local uint4 *)(scratch + $piece(step, i));
            *piece = as_uint4(times_{{ type }}_8(as_ushort8(*piece), gates[i]));
        }
  {% endif %}
        show_writes();
  {% if gate and steps > 1 %}
{{ fetch_gates("step + 1") }}
  {% endif %}
        barrier(CLK_LOCAL_MEM_FENCE);
  {% if steps > stages %}
        if (id == 0 && step + {{ ahead }} < {{ steps }}) $request({{ arguments }}, base, column, step + {{ ahead }});
  {% endif %}
        const uint2 a = describe_swizzled(own_rows + step % {{ stages }} * {{ stage }}), b = $await_weights(base, step, 8);
        open_products();
        // Each kind of instruction keeps a warp waiting while its queue is full, so they take turns.
        #pragma unroll
        for (int i = 0; i < {{ 4 * blocks }}; i++) {
            $wgmma(sums + i % {{ blocks }} * {{ count }}, operand_at(a, i % {{ blocks }} * {{ 64 * threads }} + i / {{ blocks }} * 32), operand_at(b, i / {{ blocks }} * 256), 1);
            if (i == {{ 4 * blocks - 1 }}) close_products();
  {% if steps > stages %}
            $copy_row({{ arguments }}, rows, group, places, step + {{ ahead }}, i);
  {% endif %}
        }
        close_copies();
{% else %}
  {% set operands = 2 * halves * blocks %}
        uint a[{{ 2 if type == "tf32" else 1 }}][{{ operands }}][4];
        #pragma unroll
        for (int i = 0; i < {{ operands }}; i++) {
            const int depth = i / {{ blocks }}, upper = depth / 2 * {{ 2 * blocks }} + i % {{ blocks }} * 2;
            const uint4 whole = left_operand(next[upper], next[upper + 1], depth % 2);
  {% for words in (["$leading(whole)", "$remainder(whole)"] if type == "tf32" else ["whole"]) %}
            {{ set_operand("a[%d][i]" % loop.index0, words) }}
  {% endfor %}
        }
  {% if steps > 1 %}
{{ fetch_rows("step + 1") }}
  {% endif %}
        const uint2 b = $await_weights(base, step, {{ 4 * halves }});
        open_products();
  {% if type == "tf32" %}
        // Tensor cores round their sums towards 0, so they get only a short one, small terms first.
    {% for left, right in ((1, 0), (0, 1), (0, 0)) %}
        #pragma unroll
        for (int i = 0; i < {{ operands }}; i++)
            $wgmma(part + i % {{ blocks }} * {{ count }}, a[{{ left }}][i], operand_at(b, {{ right * ring.slot_bytes // 2 }} + i / {{ blocks }} * 256), {{ "i >= %d" % blocks if loop.first else 1 }});
    {% endfor %}
  {% else %}
        #pragma unroll
        for (int i = 0; i < {{ operands }}; i++) $wgmma(sums + i % {{ blocks }} * {{ count }}, a[0][i], operand_at(b, i / {{ blocks }} * 256), 1);
  {% endif %}
        close_products();
{% endif %}
        AWAIT_PRODUCTS({{ running }});
{% if not staged %}
        $release({{ arguments }}, base, column, step);
{% endif %}
{% if type == "tf32" %}
{{ pin("part", blocks * count) }}
        #pragma unroll
        for (int i = 0; i < {{ blocks * count }}; i++) sums[i] += part[i];
{% endif %}
    }
    AWAIT_PRODUCTS(0);
{{ pin("sums", blocks * count) }}
    $finish_all({{ arguments }}, sums, group, m, n, row_end);
}
