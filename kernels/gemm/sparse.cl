{# The CPU's core for rows that a ReLU has left with many zeros. It takes one row at a time, and multiplies only the values
   that are not 0, with a `stretch` of the weights that stays in the first-level cache. A column is `span` panels of the
   `dense` body, to which it leaves a region with few zeros. Both add in the same order, and end by adding 0, which
   turns −0 into 0. So they give the same bits. #}
{% from "gemm/vector_row.cl" import finish_row with context %}
{% include "gemm/loader.cl" %}
{% include "epilogue.cl" %}
{% set output = epilogue.output %}
{% set sums_type = vector("float", output.width) %}
{% set pointer = "%s %s *" % (space, word) %}
{% set wide = span * vectors %}
{% set samples = 8 %}
// Null for padding.
INLINE {{ pointer }}$run({{ x.argument.type }}source, int group, int row, int run) {
    int offset;
    return $find(group, $locate(row), run, 0, &offset) ? ({{ pointer }})(source + offset) : 0;
}

{{ body }} {
    int count = 0;
    #pragma unroll 1
    for (int i = 0; i < {{ samples }}; i++) {
        {{ pointer }}values = $run(source, (uint)column / {{ panels }}, row + (row_end - row) * i / {{ samples }}, {{ product.runs // 2 }});
        if (values && row < row_end) count += {{ sums.name.removesuffix("body") }}count(values + i * {{ words - stretch }} / {{ samples - 1 }});
    }
    if (count > {{ (most_nonzero * samples * stretch) | int }}) {
        {{ dense.name }}({{ dense.arguments | map(attribute="name") | join(", ") }}, scratch, row, row_end, column * {{ span }}, column_end * {{ span }});
        return;
    }

    for (int c = column; c < column_end; c++)
    for (int top = row; top < row_end; top += {{ block }}) {
        const int rows = min({{ block }}, row_end - top), group = (uint)c / {{ panels }}, panel = (uint)c % {{ panels }} * {{ span }};
        {{ sums_type }} totals[{{ block }}][{{ wide }}];
        #pragma unroll 1
        for (int i = 0; i < rows; i++)
            #pragma unroll
            for (int v = 0; v < {{ wide }}; v++) totals[i][v] = 0.0f;

        #pragma unroll 1
        for (int run = 0; run < {{ product.runs }}; run++) {
            // The rows that are not padding.
            {{ pointer }}a[{{ block + 3 }}];
            int numbers[{{ block }}], listed = 0;
            #pragma unroll 1
            for (int i = 0; i < rows; i++) {
                a[listed] = $run(source, group, top + i, run), numbers[listed] = i;
                listed += {{ "1" if product.is_matrix else "a[listed] != 0" }};
            }
            global const float *b = (global const float *)(weights + {{ weights.index("group", "panel", 0, "run * %d" % words, 0) }});
            if (listed) {{ sums.name }}(a, numbers, listed, {{ words }}, b, {{ product.runs * words * vectors * output.width }}, totals[0]);
        }

        #pragma unroll 1
        for (int i = 0; i < rows; i++)
            {{ finish_row("top + i", wide, "totals[i][v] + 0.0f", panels * wide, product.depth < 128) | indent(12) }}
    }
}
