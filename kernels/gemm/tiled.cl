{# The portable GPU core. A work-group multiplies slices of both operands in local memory, while the next slices are
   on their way to its registers. A column is a panel of one group's packed weights. #}
{% include "gemm/loader.cl" %}
{% include "epilogue.cl" %}
{% set output = epilogue.output %}
{% set sums_type = vector("float", output.width) %}
{% set rows_type = vector("float", bundle) %}
{% set fetches_across = step // width %}
{% set a_count, b_count = tall * fetches_across, wide * step // 4 %}
{% set a_loads, b_loads = -(-a_count // threads), -(-b_count // threads) %}
{% set vectors = columns // output.width %}
{% set across = wide // columns %}
{{ body }} {
    // Work-items that run together cover a compact patch, so they share what they read from local memory.
    const uint id = get_local_id(0), patch = {{ [across, 8] | min }};
    const int down = id / patch % {{ threads // across }}, right = id % patch + id / (patch * {{ threads // across }}) * patch;

    for (int top = row; top < row_end; top += {{ tall }})
    for (int c = column; c < column_end; c++) {
        const int group = (uint)c / {{ panels }}, panel = (uint)c % {{ panels }};
        global const float4 *packed = (global const float4 *)(weights + {{ weights.index("group", "panel", 0, 0) }});
        $Row places[{{ a_loads }}];
        #pragma unroll
        for (int i = 0; i < {{ a_loads }}; i++) places[i] = $locate(min(top + (int)(id + i * {{ threads }}) / {{ fetches_across }}, row_end - 1));
        {{ sums_type }} sums[{{ rows }}][{{ vectors }}];
        #pragma unroll
        for (int i = 0; i < {{ rows * vectors }}; i++) sums[i / {{ vectors }}][i % {{ vectors }}] = 0.0f;
{% if product.is_long %}
        {{ sums_type }} earlier[{{ rows * vectors }}];
        #pragma unroll
        for (int i = 0; i < {{ rows * vectors }}; i++) earlier[i] = 0.0f;
{% endif %}

        #pragma unroll 1
        for (int slice = 0; slice <= {{ slices }}; slice++) {
            {{ vector("float", width) }} next_a[{{ a_loads }}];
            float4 next_b[{{ b_loads }}];
            const uint mine = id % {{ fetches_across }} * {{ width }}, k = slice * {{ step }} + mine;
            if (slice < {{ slices }}) {
                #pragma unroll
                for (int i = 0; i < {{ a_loads }}; i++) next_a[i] = $fetch({{ arguments }}, group, places[i], k / {{ padded_run }}, k % {{ padded_run }});
                #pragma unroll
                for (int i = 0; i < {{ b_loads }}; i++) next_b[i] = packed[slice * {{ b_count }} + (id + i * {{ threads }}) % {{ b_count }}];
            }
            if (slice > 0) {
                local const float *a = (local const float *)scratch + (~slice & 1) * {{ stage }}, *b = a + {{ step * pitch }};
                #pragma unroll
                for (int k = 0; k < {{ step }}; k++) {
                    {{ sums_type }} weight[{{ vectors }}];
                    #pragma unroll
                    for (int v = 0; v < {{ vectors }}; v++) weight[v] = ((local const {{ sums_type }} *)(b + k * {{ wide }}))[v * {{ across }} + right];
                    #pragma unroll
                    for (int i = 0; i < {{ rows // bundle }}; i++) {
                        const {{ rows_type }} cells = ((local const {{ rows_type }} *)(a + k * {{ pitch }}))[i * {{ threads // across }} + down];
                        #pragma unroll
                        for (int v = 0; v < {{ vectors }}; v++) {
{% for j in range(bundle) %}
                            sums[i * {{ bundle }} + {{ j }}][v] += {{ lane("cells", j, bundle) }} * weight[v];
{% endfor %}
                        }
                    }
                }
            }
{% if product.is_long %}
            if (slice % {{ product.stretch // step }} == 0) {
                #pragma unroll
                for (int i = 0; i < {{ rows * vectors }}; i++) earlier[i] += sums[i / {{ vectors }}][i % {{ vectors }}], sums[i / {{ vectors }}][i % {{ vectors }}] = 0.0f;
            }
{% endif %}
            if (slice < {{ slices }}) {
                local float *a = (local float *)scratch + (slice & 1) * {{ stage }};
                #pragma unroll
                for (int i = 0; i < {{ a_loads }}; i++) {
                    const uint r = (id + i * {{ threads }}) / {{ fetches_across }};
{% for j in range(width) %}
                    {{ "if (r < %d) " % tall if a_count % threads }}a[(mine + {{ j }}) * {{ pitch }} + r] = {{ lane("next_a[i]", j, width) }};
{% endfor %}
                }
                #pragma unroll
                for (int i = 0; i < {{ b_loads }}; i++)
                    {{ "if (id + i * %d < %d) " % (threads, b_count) if b_count % threads }}((local float4 *)(a + {{ step * pitch }}))[id + i * {{ threads }}] = next_b[i];
            }
            barrier(CLK_LOCAL_MEM_FENCE);
        }

        #pragma unroll
        for (int i = 0; i < {{ rows * vectors }}; i++) {
            const int r = i / {{ vectors }}, v = i % {{ vectors }};
            const int m = top + (r / {{ bundle }} * {{ threads // across }} + down) * {{ bundle }} + r % {{ bundle }};
            const int n = panel * {{ wide }} + (v * {{ across }} + right) * {{ output.width }};
            if (m < row_end && n < {{ product.columns }}) {
                const {{ sums_type }} value = $finish({{ arguments }}, sums[r][v]{{ " + earlier[i]" if product.is_long }}, group, m, n);
                {{ output.store("value", "group", "m", "n") }};
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);  // without it, PoCL sends all work-items the first one's way at the test above
    }
}
