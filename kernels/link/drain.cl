{# Copies a strip of 16-bit pixels out of a chain's local memory. A column is 8 channels. #}
{% set columns = [tile[1], threads] | min %}
{{ body }} {
    const uint id = get_local_id(0);
    for (int c = column + id % {{ columns }}; c < column_end && id < {{ threads // columns * columns }}; c += {{ columns }})
        #pragma unroll 4
        for (int r = row + id / {{ columns }}; r < row_end; r += {{ threads // columns }}) 
            {{ result.write(link.read("r", "8 * c"), "r", "8 * c") if result.dtype == link.dtype else result.store(link.load("r", "8 * c"), "r", "8 * c") }};
{% if means %}

    // The strip's share of each channel's mean: a warp multiplies 32 pixels at a time by ones.
    const uint lane = id % 32, ones = pack_{{ link.dtype }}(1.0f, 1.0f);
    for (int c = column + id / 32; c < column_end; c += {{ threads // 32 }}) {
        float sums[2][4] = { {0.0f, 0.0f, 0.0f, 0.0f}, {0.0f, 0.0f, 0.0f, 0.0f} };
        #pragma unroll 4
        for (int r = row; r < row_end; r += 32) {
            uint4 pixels = load_turned_matrices(local_address(link) + 2 * ({{ link.index("min(r + (int)lane, row_end - 1)", "8 * c") }}));
            if (r + 32 > row_end) {
                const int4 left = row_end - r - (int)(lane % 4 * 2) - (int4)(0, 8, 16, 24);
                pixels &= as_uint4((left > 0 & 0xffff) | (left > 1));
            }
            mma_{{ link.dtype }}(sums[0], (uint4)(ones), pixels.lo);
            mma_{{ link.dtype }}(sums[1], (uint4)(ones), pixels.hi);
        }
        const float2 share = (float2)(sums[0][0] + sums[1][0], sums[0][1] + sums[1][1]) * {{ literal(means.shape[2] / pixels) }};
        if (lane < 4) {{ means.store("share", "(uint)row / %d" % pixels, "8 * c + 2 * lane", "(uint)row %% %d / %d" % (pixels, tile[0])) }};
    }
{% endif %}
}
