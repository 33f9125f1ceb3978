{# What NVIDIA's two cores share. A warp holds `blocks` of 16 rows by `slices` of 8 columns; of each, a lane has two
   rows, 8 apart, and two columns. The weights are packed so that a lane's columns in a `bundle` of slices, and its
   16 bytes of a row's depth, are neighbours in the tensors. #}
{% include "gemm/loader.cl" %}
{% include "epilogue.cl" %}
{% set output = epilogue.output %}

// The run and the place in it of a depth, given as a multiple of {{ span }} and a lane's own rest. Where runs are whole
// multiples too, all lanes are in one run, and much of the arithmetic is done once, or by the compiler.
INLINE uint2 $split(uint depth, uint rest) {
{% if padded_run % span == 0 %}
    return (uint2)(depth / {{ padded_run }}, depth % {{ padded_run }} + rest);
{% else %}
    return (uint2)((depth + rest) / {{ padded_run }}, (depth + rest) % {{ padded_run }});
{% endif %}
}

// A lane's 16 bytes of a row, in the type that is multiplied.
INLINE uint4 $fragment({{ parameters }}, int group, $Row place, uint2 at) {
{% if converts %}
    const {{ vector("float", width) }} values = $fetch({{ arguments }}, group, place, at.x, at.y);
    return as_uint4({{ "values" if type == "tf32" else "narrow_%s_8(values)" % type }});
{% else %}
    return as_uint4($fetch_bits({{ arguments }}, group, place, at.x, at.y));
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

{% set bundles = slices // bundle %}
{% set results = 2 * blocks * bundles %}
{% set floats = vector("float", output.width) %}
// A lane has {{ results }} vectors of results. m and n are its first row and column, and i is a vector's number.
INLINE {{ floats }} $result(const float *sums, int i) {
    const int r = i / {{ bundles }};
    const float *mine = sums + (r / 2 * {{ bundles }} + i % {{ bundles }}) * {{ 4 * bundle }} + r % 2 * 2;
    return ({{ floats }})({% for j in range(bundle) %}mine[{{ 4 * j }}], mine[{{ 4 * j + 1 }}]{{ ", " if not loop.last }}{% endfor %});
}

{% set r, c = "m + i / %d * 8" % bundles, "n + i %% %d * %d" % (bundles, 8 * bundle) %}
{% set inside = ("group", "min(%s, row_end - 1)" % r, "min(%s, %d)" % (c, (product.columns - 1) // output.width * output.width) if ragged else c) %}
INLINE $Operands $operands_of({{ parameters }}, int group, int m, int n, int row_end, int i) {
    return $operands({{ arguments }}, {{ inside | join(", ") }});
}

INLINE void $store({{ parameters }}, {{ floats }} value, int group, int m, int n, int row_end, int i) {
    if ({{ r }} < row_end{{ " && %s < %d" % (c, product.columns) if ragged }}) {{ output.store("value", "group", r, c) }};
}

// Every load comes before the first store, so that they overlap.
INLINE void $finish_all({{ parameters }}, const float *sums, int group, int m, int n, int row_end) {
    {{ floats }} values[{{ results }}];
    #pragma unroll
    for (int i = 0; i < {{ results }}; i++) values[i] = $apply($result(sums, i), $operands_of({{ arguments }}, group, m, n, row_end, i));
    #pragma unroll
    for (int i = 0; i < {{ results }}; i++) $store({{ arguments }}, values[i], group, m, n, row_end, i);
}

// Asks for the epilogue's large operands while the products are made.
INLINE void $prefetch_operands({{ parameters }}, int group, int m, int n, int row_end) {
{% for name, operand in epilogue.tensors.items() if operand.argument.tensor.bytes > 2**22 and operand.vectors.contiguous %}
    #pragma unroll
    for (int i = 0; i < {{ results }}; i++) prefetch_line({{ name }} + {{ operand.index(*inside) }});
{% endfor %}
}
