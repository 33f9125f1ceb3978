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
{% if deep == 1 %}
        if (top + (int)warp_down * {{ 16 * blocks }} >= row_end) {{ "continue" if chained else "return" }};
{% else %}
        // The warps that split a sum also share out its results.
        $Operands operands[{{ share }}];
        #pragma unroll
        for (int j = 0; j < {{ share }}; j++) operands[j] = $operands_of({{ arguments }}, group, m, n, row_end, (j * {{ deep }} + warp_deep) % {{ results }});
{% endif %}
        float sums[{{ 4 * count }}];
        #pragma unroll
        for (int i = 0; i < {{ 4 * count }}; i++) sums[i] = 0.0f;

        #pragma unroll {{ 3 if turns <= 3 * batch else 1 }}
        for (int first = 0; first < {{ turns }}; first += {{ batch }}) {
            // A batch of steps is loaded at once, to wait for memory only once. Past the last step, `a` is 0.
            uint4 a[{{ batch }}][{{ 2 * blocks }}], b[{{ batch }}][{{ slices }}];
            #pragma unroll
            for (int s = 0; s < {{ batch }}; s++) {
                const int step = (first + s) * {{ deep }} + warp_deep;
                #pragma unroll
                for (int j = 0; j < {{ slices }}; j++) b[s][j] = packed[({{ "min(step, %d)" % (steps - 1) if steps % (deep * batch) else "step" }} * {{ slices }} + j) * 32];
                #pragma unroll
                for (int i = 0; i < {{ 2 * blocks }}; i++) a[s][i] = $fragment({{ arguments }}, group, places[i], $split((first + s) * {{ span }}, (warp_deep * 4 + lane % 4) * {{ width }}));
            }
{% if batch > 1 and not crowded %}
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

{% if deep == 1 %}
        $finish_all({{ arguments }}, sums, group, m, n, row_end);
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
