{# Tensor cores fed straight from memory: no staging and no barrier, for products that are small or shallow.
   The warps of a work-group lie `down` the rows, `across` the columns and, to split a long sum, `deep`:
   those take the steps of the sum in turns. #}
{% set span = 4 * width * deep %}
{% set turns = -(-steps // deep) %}
{% include "gemm/fragments.cl" %}
{% set count = blocks * slices %}
{% set floats = vector("float", epilogue.output.width) %}
{% set results = 2 * count // bundle %}
{% set share = -(-results // deep) %}
{% set early_operands = deep > 1 or (target.has_resident_groups and results * epilogue.tensors | length <= 8) %}
{# Split products take three times the code, and so too long to compile when unrolled. #}
{% set unrolled = turns <= (1 if type == "tf32" else 3) * batch %}
{% set addressed = awaits and unrolled and not converts and not product.by_lines and x.vectors.are_whole %}
{% macro depth_of(number) %}$split(({{ number }}) * {{ span }}, (warp_deep * 4 + lane % 4) * {{ width }}){% endmacro %}
{% macro load_weights(number) %}
            const int step = ({{ number }}) * {{ deep }} + warp_deep;
            #pragma unroll
            for (int j = 0; j < {{ slices }}; j++) b[s][j] = packed[({{ "min(step, %d)" % (steps - 1) if steps % (deep * batch) else "step" }} * {{ slices }} + j) * 32];
{%- endmacro %}
{{ body }} {
    const uint lane = get_local_id(0) % 32, warp = get_local_id(0) / 32;
    const uint warp_down = warp % {{ down }}, warp_across = warp / {{ down }} % {{ across }}, warp_deep = warp / {{ down * across }} % {{ deep }};

{% if chained %}
    for (int top = row; top < row_end; top += {{ 16 * blocks * down }})
    for (int c = column; c < column_end; c++) {
{% else %}
    {  // The region is one tile. A loop would tempt the compiler to work out every address first, and spill them.
        const int top = row, c = column;
{% endif %}
        const int group = (uint)c / {{ panels }}, panel = (uint)c % {{ panels }} * {{ across }} + warp_across;
        const int m = top + warp_down * {{ 16 * blocks }} + lane / 4;
        const int n = panel * {{ 8 * slices }} + lane % 4 * {{ 2 * bundle }};
        global const uint4 *packed = (global const uint4 *)weights + (group * {{ panels * across }} + panel) * {{ steps * slices * 32 }} + lane;
        $Row places[{{ 2 * blocks }}];
        #pragma unroll
        for (int i = 0; i < {{ 2 * blocks }}; i++) places[i] = $locate(min(m + 8 * i, row_end - 1));
{% if awaits %}
        // The first weights, and the addresses of the first rows, need not wait for the launches before.
        uint4 b[{{ batch }}][{{ slices }}];
  {% if addressed %}
        ulong addresses[{{ batch }}][{{ 2 * blocks }}];
  {% endif %}
        #pragma unroll
        for (int s = 0; s < {{ batch }}; s++) {
{{ load_weights("s") }}
  {% if addressed %}
            #pragma unroll
            for (int i = 0; i < {{ 2 * blocks }}; i++) {
                const uint2 at = {{ depth_of("s") }};
                bool inside;
                const ulong address = (ulong)$address({{ arguments }}, group, places[i], at.x, at.y, &inside);
                addresses[s][i] = inside ? address : 0;
                PIN_ADDRESS(addresses[s][i]);
            }
  {% endif %}
        }
        {{ "if (top == row && c == column) " if chained }}await_earlier(turn);
{% endif %}
{% if deep == 1 %}
        if (top + (int)warp_down * {{ 16 * blocks }} >= row_end) {{ "continue" if chained else "return" }};
{% endif %}
{% if early_operands %}
        // The warps that split a sum also share out its results.
        $Operands operands[{{ share }}];
        #pragma unroll
        for (int j = 0; j < {{ share }}; j++) operands[j] = $operands_of({{ arguments }}, group, m, n, row_end, (j * {{ deep }} + warp_deep) % {{ results }});
{% endif %}
        float sums[{{ 4 * count }}];
        #pragma unroll
        for (int i = 0; i < {{ 4 * count }}; i++) sums[i] = 0.0f;

        #pragma unroll {{ 3 if unrolled else 1 }}
        for (int first = 0; first < {{ turns }}; first += {{ batch }}) {
            // A batch of steps is loaded at once, to wait for memory only once. Past the last step, `a` is 0.
            uint4 a[{{ batch }}][{{ 2 * blocks }}]{{ "" if awaits else ", b[%d][%d]" % (batch, slices) }};
            #pragma unroll
            for (int s = 0; s < {{ batch }}; s++) {
                {{ "if (first > 0) " if awaits }}{
{{ load_weights("first + s") | indent(8, true) }}
                }
                #pragma unroll
                for (int i = 0; i < {{ 2 * blocks }}; i++) {
{% if addressed %}
                    if (first == 0) a[s][i] = addresses[s][i] ? *(global const uint4 *)addresses[s][i] : (uint4)(0);
                    else
{% endif %}
                    a[s][i] = $fragment({{ arguments }}, group, places[i], {{ depth_of("first + s") }});
                }
            }
{% if batch > 1 and not crowded and not (awaits and turns <= batch) %}
            loads_first();
{% endif %}
            #pragma unroll
            for (int i = 0; i < {{ batch * count }}; i++) {
                const int s = i / {{ count }}, block = i % {{ count }} / {{ slices }};
                const uint4 a0 = left_operand(a[s][2 * block], a[s][2 * block + 1], 0), a1 = left_operand(a[s][2 * block], a[s][2 * block + 1], 1);
                const uint4 weight = b[s][i % {{ slices }}];
                float *mine = sums + i % {{ count }} * 4;
{% if type == "tf32" %}
                // Tensor cores round their sums towards 0, so they get only a short one, small terms first.
                float part[4] = {0.0f, 0.0f, 0.0f, 0.0f};
                mma_tf32(part, $remainder(a0), $leading(weight).lo);
                mma_tf32(part, $remainder(a1), $leading(weight).hi);
                mma_tf32(part, $leading(a0), $remainder(weight).lo);
                mma_tf32(part, $leading(a1), $remainder(weight).hi);
                mma_tf32(part, $leading(a0), $leading(weight).lo);
                mma_tf32(part, $leading(a1), $leading(weight).hi);
                #pragma unroll
                for (int e = 0; e < 4; e++) mine[e] += part[e];
{% else %}
                mma_{{ type }}(mine, a0, weight.lo);
                mma_{{ type }}(mine, a1, weight.hi);
{% endif %}
            }
        }

{% if not early_operands %}
        $finish_all({{ arguments }}, sums, group, m, n, row_end);
{% elif deep == 1 %}
        #pragma unroll
        for (int i = 0; i < {{ results }}; i++) $store({{ arguments }}, $apply($result(sums, i), operands[i]), group, m, n, row_end, i);
{% else %}
        local {{ floats }} *shared = (local {{ floats }} *)scratch + get_local_id(0) % {{ threads // deep }};
        #pragma unroll
        for (int i = 0; i < {{ results }}; i++) shared[i * {{ threads }} + warp_deep * {{ threads // deep }}] = $result(sums, i);
        barrier(CLK_LOCAL_MEM_FENCE);
        #pragma unroll
        for (int j = 0; j < {{ share }}; j++) {
            const uint i = j * {{ deep }} + warp_deep;
            if (i >= {{ results }}) break;
            {{ floats }} total = shared[i * {{ threads }}];
            #pragma unroll
            for (int other = 1; other < {{ deep }}; other++) total += shared[i * {{ threads }} + other * {{ threads // deep }}];
            $store({{ arguments }}, $apply(total, operands[j]), group, m, n, row_end, i);
        }
  {% if chained %}
        barrier(CLK_LOCAL_MEM_FENCE);
  {% endif %}
{% endif %}
    }
}
