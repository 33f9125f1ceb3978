{# A depthwise convolution on tensor cores, from local memory. A row is a line of outputs, and a column 8 channels.

   An instruction takes 16 segments of 4 pixels in 2 channels, and multiplies each by a banded matrix of one line of the
   weights, which gives 4 outputs in the same 2 channels. So a lane reads and writes whole pixels: 4 instructions' worth.
   A warp takes 16 segments of outputs, each `tall` lines high, and their inputs in `passes` of 4 pixels. #}
{% include "epilogue.cl" %}
{% set height, width = x.shape[2:] %}
{% set lines, across = epilogue.output.shape[2:] %}
{% set segments = -(-across // 4) %}
{% set reads = (tall - 1) * window.stride[0] + window.kernel[0] %}
{{ body }} {
    const uint lane = get_local_id(0) % 32, pixel = lane % 4;
    const int n = (uint)row / {{ lines }}, first_line = (uint)row % {{ lines }}, end_line = first_line + row_end - row;
    const uint bottom = max(min((end_line - 1) * {{ window.stride[0] }} + {{ window.kernel[0] - window.pad[0] }}, {{ height }}), 0);
    const int count = (uint)(row_end - row + {{ tall - 1 }}) / {{ tall }} * {{ segments }};
    for (uint item = get_local_id(0) / 32; item / {{ tile[1] }} * 16 < count; item += {{ threads // 32 }}) {
        const int c = (column + item % {{ tile[1] }}) * 8;
        if (c >= 8 * column_end) continue;
        int line[2], top[2], left[2];
        #pragma unroll
        for (int i = 0; i < 2; i++) {
            const uint segment = min((int)(item / {{ tile[1] }} * 16 + 8 * i + lane / 4), count - 1);  // the last is repeated
            line[i] = first_line + segment / {{ segments }} * {{ tall }};
            top[i] = line[i] * {{ window.stride[0] }} - {{ window.pad[0] }};
            left[i] = segment % {{ segments }} * 4;
        }
        const float8 start = {{ bias.load("c") if bias else "0.0f" }};
        float sums[{{ tall }}][4][4];
        #pragma unroll
        for (int i = 0; i < {{ 2 * tall }}; i++) {
{% for j in range(8) %}
            sums[i / 2][{{ j // 2 }}][i % 2 * 2 + {{ j % 2 }}] = start.s{{ j }};
{% endfor %}
        }

        #pragma unroll 1
        for (int pass = 0; pass < {{ passes }}; pass++) {
            // This lane's weights join its input pixel to output lane / 8, in the channels of one parity.
            const uint tap = 4 * pass + pixel - lane / 8 * {{ window.stride[1] }};
            const uint mask = tap < {{ window.kernel[1] }} ? 0xffffu << lane / 4 % 2 * 16 : 0;
            uint4 b[{{ window.kernel[0] }}];
            #pragma unroll
            for (int i = 0; i < {{ window.kernel[0] }}; i++)
                b[i] = as_uint4({{ weights.read("c", "i * %d + (mask ? tap : 0)" % window.kernel[1]) }}) & mask;
            uint corner[2], height[2];  // a pixel beside the image has no lines
            #pragma unroll
            for (int i = 0; i < 2; i++) {
                const int w = left[i] * {{ window.stride[1] }} - {{ window.pad[1] }} + 4 * pass + pixel;
                corner[i] = local_address(source) + 2 * ({{ x.index("n", "c", "top[i]", "w") }});
                height[i] = (uint)w < {{ width }} ? bottom : 0;
                PIN_WORD(corner[i]);
                PIN_WORD(top[i]);
            }
            #pragma unroll
            for (int down = 0; down < {{ reads }}; down++) {
                uint4 a[2];
                #pragma unroll
                for (int i = 0; i < 2; i++) {
                    // Choosing after the load also puts the words in the registers that the instruction wants.
                    const bool inside = (uint)(top[i] + down) < height[i];
                    const uint4 piece = load_piece(inside ? corner[i] + 2 * ({{ x.index(0, 0, "down", 0) }}) : local_address(scratch));
                    a[i] = inside ? piece : (uint4)(0);
                }
                #pragma unroll
                for (int l = 0; l < {{ tall }}; l++) {
                    const int i = down - l * {{ window.stride[0] }};  // the window's line that meets this one
                    if ((uint)i >= {{ window.kernel[0] }}) continue;
{% for j in range(4) %}
                    short_mma_{{ x.dtype }}(sums[l][{{ j }}], (uint2)(a[0].s{{ j }}, a[1].s{{ j }}), b[i].s{{ j }});
{% endfor %}
                }
            }
        }

        float8 values[{{ 2 * tall }}];
{% for phase in ("finish", "store") %}
        #pragma unroll
        for (int both = 0; both < {{ 2 * tall }}; both++) {
            const int l = both / 2, i = both % 2, h = line[i] + l, w = left[i] + pixel;
  {% if phase == "finish" %}
            values[both] = (float8)({% for j in range(8) %}sums[l][{{ j // 2 }}][2 * i + {{ j % 2 }}]{{ ", " if not loop.last }}{% endfor %});
            values[both] = $finish({{ arguments }}, values[both], n, c, min(h, end_line - 1), min(w, {{ across - 1 }}));
  {% else %}
            if ({{ "(w < %d) & " % across if across % 4 }}(h < end_line)) {{ epilogue.output.store("values[both]", "n", "c", "h", "w") }};
  {% endif %}
        }
{% endfor %}
    }
}
