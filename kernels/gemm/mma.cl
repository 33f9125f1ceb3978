{# Tensor cores fed straight from memory: no staging and no barrier, for products that are small or shallow.
   The warps of a work-group lie `down` the rows, `across` the columns and, to split a long sum, `deep`:
   those take the steps of the sum in turns. #}
{% set span = 4 * width * deep %}
{% set turns = -(-steps // deep) %}
{% include "gemm/fragments.cl" %}
{% set count = blocks * slices %}
INLINE void $load_weights(uint4 b[{{ batch }}][{{ slices }}], global const uint4 *packed, int first, int warp_deep) {
    #pragma unroll
    for (int i = 0; i < {{ batch * slices }}; i++) {
        const int step = (first + i / {{ slices }}) * {{ deep }} + warp_deep;
        b[i / {{ slices }}][i % {{ slices }}] = {{ "read_now" if awaits else "*" }}(packed + ({{ "min(step, %d)" % (steps - 1) if steps % (deep * batch) else "step" }} * {{ slices }} + i % {{ slices }}) * 32);
    }
}

{{ body }} {
    const uint lane = get_local_id(0) % 32, warp = get_local_id(0) / 32;
    const int warp_down = warp % {{ down }}, warp_across = warp / {{ down }} % {{ across }}, warp_deep = warp / {{ down * across }};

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
        // A batch of steps is loaded at once, to wait for memory only once. Past the last step, `a` is 0.
        uint4 a[{{ batch }}][{{ 2 * blocks }}], b[{{ batch }}][{{ slices }}];
        $load_weights(b, packed, 0, warp_deep);
{% if awaits %}
        await_inputs(scratch);
{% endif %}
{% if deep == 1 %}
        if (top + warp_down * {{ 16 * blocks }} >= row_end) {{ "continue" if chained else "return" }};
{% endif %}
{% if early %}
        $Operands operands[{{ 2 * count // bundle }}] = {0};  // if left unset, they would count as live through the whole resident kernel
        if (warp_deep == 0) $all_operands({{ arguments }}, operands, group, m, n, row_end);
{% endif %}
        float sums[{{ 4 * count }}];
        #pragma unroll
        for (int i = 0; i < {{ 4 * count }}; i++) sums[i] = 0.0f;

        #pragma unroll {{ unrolled if turns <= unrolled * batch else 1 }}
        for (int first = 0; first < {{ turns }}; first += {{ batch }}) {
            #pragma unroll
            for (int s = 0; s < {{ batch }}; s++) {
                #pragma unroll
                for (int i = 0; i < {{ 2 * blocks }}; i++) a[s][i] = $fragment({{ arguments }}, group, places[i], $split((first + s) * {{ span }}, (warp_deep * 4 + lane % 4) * {{ width }}));
            }
{% if batch > 1 and not crowded %}
            loads_first();
{% endif %}
            #pragma unroll
            for (int i = 0; i < {{ batch * count }}; i++) {
                const int s = i / {{ count }}, block = i % {{ count }} / {{ slices }};
                const uint4 a0 = $operand(a[s][2 * block], a[s][2 * block + 1], 0), a1 = $operand(a[s][2 * block], a[s][2 * block + 1], 1);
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
            if (first + {{ batch }} < {{ turns }}) $load_weights(b, packed, first + {{ batch }}, warp_deep);
        }

{% if deep > 1 %}
        local float4 *shared = (local float4 *)scratch + get_local_id(0);
        if (warp_deep > 0) {
            #pragma unroll
            for (int i = 0; i < {{ count }}; i++) shared[i * {{ threads }}] = (float4)(sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (warp_deep == 0) {
            #pragma unroll
            for (int i = 0; i < {{ count * (deep - 1) }}; i++) {
                const float4 other = shared[i % {{ count }} * {{ threads }} + (i / {{ count }} + 1) * {{ threads // deep }}];
                float *mine = sums + i % {{ count }} * 4;
                mine[0] += other.x, mine[1] += other.y, mine[2] += other.z, mine[3] += other.w;
            }
        }
{% endif %}
        if (warp_deep == 0) $finish_all({{ arguments }}, sums, {{ "operands, " if early }}group, m, n, row_end);
{% if deep > 1 and chained %}
        if (c + 1 < column_end || top + {{ 16 * blocks * down }} < row_end) barrier(CLK_LOCAL_MEM_FENCE);
{% endif %}
    }
}
