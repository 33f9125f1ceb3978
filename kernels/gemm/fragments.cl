{# What NVIDIA's two cores share. A warp holds `blocks` of 16 rows by `slices` of 8 columns; of each, a lane has two
   rows, 8 apart, and two columns. The weights are packed so that a lane's columns in a `bundle` of slices, and its
   16 bytes of a row's depth, are neighbours in the tensors. #}
{% include "gemm/loader.cl" %}
{% include "epilogue.cl" %}
{% set output = epilogue.output %}

// A lane's 16 bytes of a row, from depth k on, in the type that is multiplied.
INLINE uint4 $fragment({{ parameters }}, int group, $Row place, uint k) {
{% if converts %}
    const {{ vector("float", width) }} values = $fetch({{ arguments }}, group, place, k / {{ padded_run }}, k % {{ padded_run }});
    return as_uint4({{ "values" if type == "tf32" else "narrow_%s_8(values)" % type }});
{% else %}
    return as_uint4($fetch_bits({{ arguments }}, group, place, k / {{ padded_run }}, k % {{ padded_run }}));
{% endif %}
}

// The left operand of one instruction: half of the 16 bytes of each of the lane's two rows.
INLINE uint4 $operand(uint4 upper, uint4 lower, int half_number) {
    return half_number ? (uint4)(upper.z, lower.z, upper.w, lower.w) : (uint4)(upper.x, lower.x, upper.y, lower.y);
}
{% if type == "tf32" %}
  {% for part in ("leading", "remainder") %}
INLINE uint4 ${{ part }}(uint4 a) { return (uint4)(tf32_{{ part }}(a.x), tf32_{{ part }}(a.y), tf32_{{ part }}(a.z), tf32_{{ part }}(a.w)); }
  {% endfor %}
{% endif %}

// m and n are the lane's first row and column. Every load comes before the first store, so that they overlap.
INLINE void $finish_all({{ parameters }}, float *sums, int group, int m, int n, int row_end) {
{% set bundles = slices // bundle %}
    {{ vector("float", output.width) }} values[{{ 2 * blocks * bundles }}];
    #pragma unroll
    for (int i = 0; i < {{ 2 * blocks * bundles }}; i++) {
        const int r = i / {{ bundles }}, b = i % {{ bundles }};
        const float *mine = sums + ((r / 2 * {{ bundles }} + b) * {{ bundle }}) * 4 + r % 2 * 2;
        values[i] = $finish({{ arguments }},
            ({{ vector("float", output.width) }})({% for j in range(bundle) %}mine[{{ 4 * j }}], mine[{{ 4 * j + 1 }}]{{ ", " if not loop.last }}{% endfor %}),
            group, min(m + 8 * r, row_end - 1), {{ "min(n + b * %d, %d)" % (8 * bundle, (product.columns - 1) // output.width * output.width) if ragged else "n + b * %d" % (8 * bundle) }});
    }
    #pragma unroll
    for (int i = 0; i < {{ 2 * blocks * bundles }}; i++) {
        const int r = m + i / {{ bundles }} * 8, c = n + i % {{ bundles }} * {{ 8 * bundle }};
        if (r < row_end{{ " && c < %d" % product.columns if ragged }}) {{ output.store("values[i]", "group", "r", "c") }};
    }
}
