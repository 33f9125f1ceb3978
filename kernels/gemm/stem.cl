{# A first layer and its 3×3 max pool of stride 2, for one warp group. A row is a pooled line, and a column 64 channels.

   The operands change places: the weights stay in registers, and a whole line of the interleaved input is read where it
   lies in local memory, as overlapping runs. A lane then has 2 channels of 2 neighbours in every 8 pixels, and so pools
   them with one value from the lane before. #}
{% from "gemm/warp_groups.cl" import instruction, pin, set_operand %}
{% include "epilogue.cl" %}
{% set output = epilogue.output %}
{% set lines, across = output.shape[2:] %}
{% set height, width = product.size %}
{% set parts = product.run // 16 %}
{% set steps = product.runs * parts %}
{% set larger, lowest = "larger_pair_" + type, {"f16": "0xfc00fc00u", "bf16": "0xff80ff80u"}[type] %}
{{ instruction("$wgmma", slices, type, false) }}
{{ body }} {
    const uint id = get_local_id(0), lane = id % 32, pair = lane % 4;
    const int n = (uint)row / {{ lines }}, first = (uint)row % {{ lines }}, end = first + row_end - row;
    const int channel = column * 64 + id / 4 * 2, c = min(channel, {{ product.columns - 2 }});
    uint held[{{ steps }}][4], largest[{{ 2 * slices }}];
    #pragma unroll
    for (int step = 0; step < {{ steps }}; step++) {
        const uint4 words = ((global const uint4 *)weights)[((column * 4 + id / 32) * {{ steps }} + step) * 32 + lane];
        {{ set_operand("held[step]", "words") }}
    }
    float sums[{{ 4 * slices }}];
    #pragma unroll
    for (int i = 0; i < {{ 4 * slices }}; i++) sums[i] = 0.0f, largest[i / 2] = {{ lowest }};
{{ pin("sums", 4 * slices) }}
    show_writes();
    barrier(CLK_LOCAL_MEM_FENCE);

    #pragma unroll 1
    for (int h = max(2 * first - 1, 0); h < 2 * end; h++) {
        // Below the image, the last line counts again.
        const int line = min(h, {{ height - 1 }});
        const uint2 runs = describe_blocks(local_address(source) + 2 * ({{ x.index(0, "n", 0, "line * %d" % product.window.stride[0], 0) }}), 16, 128);
        open_products();
        #pragma unroll
        for (int step = 0; step < {{ steps }}; step++)
            $wgmma(sums, held[step], operand_at(runs, 2 * ({{ x.index(0, 0, "step %% %d * 16" % parts, "step / %d * %d" % (parts, product.window.dilation[0]), 0) }})), step > 0);
        close_products();
        AWAIT_PRODUCTS(0);
{{ pin("sums", 4 * slices) }}

        uint values[{{ 2 * slices }}];
        #pragma unroll
        for (int i = 0; i < {{ 2 * slices }}; i++) {
            const int w = i / 2 * 8 + 2 * pair + i % 2;
            const float2 value = $finish({{ arguments }}, (float2)(sums[i / 2 * 4 + i % 2], sums[i / 2 * 4 + i % 2 + 2]), n, c, line, min(w, {{ width - 1 }}));
            values[i] = w < {{ width }} ? as_uint({{ output.narrow("value") }}) : {{ lowest }};
            largest[i] = {{ larger }}(largest[i], values[i]);
        }
        if (h % 2 == 0) continue;
        if (h > 2 * first) {
            #pragma unroll
            for (int j = 0; j < {{ slices }}; j++) {
                const uint given = pair < 3 ? largest[2 * j + 1] : j > 0 ? largest[2 * j - 1] : {{ lowest }};
                const uint pooled = {{ larger }}({{ larger }}(largest[2 * j], largest[2 * j + 1]), warp_take(given, lane - pair + (pair + 3) % 4));
                if ((4 * j + pair < {{ across }}){{ " & (channel == c)" if product.columns % 64 }}) {{ output.write("as_ushort2(pooled)", "n", "c", "h / 2", "4 * j + pair") }};
            }
        }
        #pragma unroll
        for (int i = 0; i < {{ 2 * slices }}; i++) largest[i] = values[i];
    }
}
