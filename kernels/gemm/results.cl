{# The results of NVIDIA's cores. A warp holds `blocks` of 16 rows by `slices` of 8 columns; of each, a lane has two
   rows, 8 apart, and two columns. The weights are packed so that a lane's columns in a `bundle` of slices are
   neighbours in the tensor. #}
{% include "epilogue.cl" %}
{% set output = epilogue.output %}
{% set bundles = slices // bundle %}
{% set results = 2 * blocks * bundles %}
{% set floats = vector("float", output.width) %}
// A lane has {{ results }} vectors of results. m and n are its first row and column, and i is a vector's number.
INLINE {{ floats }} $result(const float *sums, int i) {
    const int r = i % {{ 2 * blocks }};
    const float *mine = sums + (r / 2 * {{ bundles }} + i / {{ 2 * blocks }}) * {{ 4 * bundle }} + r % 2 * 2;
    return ({{ floats }})({% for j in range(bundle) %}mine[{{ 4 * j }}], mine[{{ 4 * j + 1 }}]{{ ", " if not loop.last }}{% endfor %});
}

{% set r, c = "m + i %% %d * 8" % (2 * blocks), "n + i / %d * %d" % (2 * blocks, 8 * bundle) %}
{% set inside = ("group", "min(%s, row_end - 1)" % r, "min(%s, %d)" % (c, (product.columns - 1) // output.width * output.width) if ragged else c) %}
INLINE $Operands $operands_of({{ parameters }}, int group, int m, int n, int row_end, int i) {
    return $operands({{ arguments }}, {{ inside | join(", ") }});
}

INLINE void $store({{ parameters }}, {{ floats }} value, int group, int m, int n, int row_end, int i) {
    if ({{ r }} < row_end{{ " && %s < %d" % (c, product.columns) if ragged }}) {{ output.store("value", "group", r, c) }};
}

// As far as registers allow, every load comes before the first store, so that they overlap.
{% set at_once = results if blocks * slices <= 32 else 4 %}
INLINE void $finish_all({{ parameters }}, const float *sums, int group, int m, int n, int row_end) {
{% for first in range(0, results, at_once) %}
  {% set end = [first + at_once, results] | min %}
    {
        {{ floats }} values[{{ at_once }}];
        #pragma unroll
        for (int i = {{ first }}; i < {{ end }}; i++) values[i - {{ first }}] = $apply($result(sums, i), $operands_of({{ arguments }}, group, m, n, row_end, i));
        #pragma unroll
        for (int i = {{ first }}; i < {{ end }}; i++) $store({{ arguments }}, values[i - {{ first }}], group, m, n, row_end, i);
    }
{% endfor %}
}

// Asks for the epilogue's large operands while the products are made.
INLINE void $prefetch_operands({{ parameters }}, int group, int m, int n, int row_end) {
{% for name, operand in epilogue.tensors.items() if operand.argument.tensor.bytes > 2**22 and operand.vectors.contiguous %}
    #pragma unroll
    for (int i = 0; i < {{ results }}; i++) prefetch_line({{ name }} + {{ operand.index(*inside) }});
{% endfor %}
}
