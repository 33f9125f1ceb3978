{# The CPU's core for rows that a ReLU has left with many zeros. It takes one row at a time, and multiplies only the values
   that are not 0, with a `stretch` of the weights that stays in the first-level cache. A column is `span` panels of the
   `dense` body, to which it leaves a region with few zeros. Both add in the same order, and end by adding 0, which
   turns −0 into 0. So they give the same bits. #}
{% include "gemm/loader.cl" %}
{% include "epilogue.cl" %}
{% set output = epilogue.output %}
{% set sums_type = vector("float", output.width) %}
{# A word is a float, or a pair of bf16 values. #}
{% set word = "uint" if pairs else "float" %}
{% set pointer = "%s %s *" % (x.argument.qualifiers, word) %}
{% set wide = span * vectors %}
{% set panel_words = product.runs * words * vectors * output.width %}
{% set samples = 8 %}
// A bit for each word of a stretch that is not 0.
INLINE ulong $nonzero({{ pointer }}values) {
    const uint{{ width }} lanes = (uint{{ width }})({% for i in range(width) %}{{ 2 ** i }}{{ ", " if not loop.last }}{% endfor %});
    uint{{ width }} halves[2] = {(uint{{ width }})(0), (uint{{ width }})(0)};
    #pragma unroll
    for (int i = 0; i < {{ stretch }}; i += {{ width }})
        halves[i / 32] |= as_uint{{ width }}(READ_LOOSE({{ x.argument.qualifiers }}, {{ word }}, {{ width }}, values + i) != 0) & lanes << i % 32;
    return across_or_{{ width }}(halves[0]) | (ulong)across_or_{{ width }}(halves[1]) << 32;
}

// Null for padding.
INLINE {{ pointer }}$run({{ x.argument.type }}source, int group, int row, int run) {
    int offset;
    return $find(group, $locate(row), run, 0, &offset) ? ({{ pointer }})(source + offset) : 0;
}

{{ body }} {
    int count = 0;
    for (int i = 0; i < {{ samples }}; i++) {
        {{ pointer }}values = $run(source, (uint)column / {{ panels }}, row + (row_end - row) * i / {{ samples }}, {{ product.runs // 2 }});
        if (values && row < row_end) count += popcount($nonzero(values + i * {{ words - stretch }} / {{ samples - 1 }}));
    }
    if (count > {{ (most_nonzero * samples * stretch) | int }}) {
        {{ dense.name }}({{ dense.arguments | map(attribute="name") | join(", ") }}, scratch, row, row_end, column * {{ span }}, column_end * {{ span }});
        return;
    }

    for (int c = column; c < column_end; c++)
    for (int top = row; top < row_end; top += {{ block }}) {
        const int rows = min({{ block }}, row_end - top), group = (uint)c / {{ panels }}, panel = (uint)c % {{ panels }} * {{ span }};
        {{ sums_type }} totals[{{ block }}][{{ wide }}];
        for (int i = 0; i < rows; i++)
            #pragma unroll
            for (int v = 0; v < {{ wide }}; v++) totals[i][v] = 0.0f;

        for (int run = 0; run < {{ product.runs }}; run++) {
            // The rows that are not padding, then spare entries for looking ahead.
            {{ pointer }}a[{{ block + 3 }}];
            int numbers[{{ block }}], listed = 0;
            for (int i = 0; i < rows; i++) {
                a[listed] = $run(source, group, top + i, run), numbers[listed] = i;
                listed += {{ "1" if product.is_matrix else "a[listed] != 0" }};
            }
            if (!listed) continue;
            a[listed] = a[listed + 1] = a[listed + 2] = a[0];

            for (int k = 0; k < {{ words }}; k += {{ stretch }}) {
                const int start = min(k, {{ words - stretch }});  // the last stretch may overlap the one before
                global const float *b = (global const float *)(weights + {{ weights.index("group", "panel", 0, "run * %d + k" % words, 0) }});
                global const float *ahead = b + {{ stretch * vectors * output.width }};
                ulong next = $nonzero(a[0] + start);
                #pragma unroll 1
                for (int i = 0; i < listed; i++) {
                    ulong left = next >> (k - start);
                    next = $nonzero(a[i + 1] + start);
                    #pragma unroll
                    for (int line = 0; line < {{ stretch // 16 }}; line++) PREFETCH_NEAR(a[i + 3] + start + 16 * line);
                    #pragma unroll
                    for (int line = 0; line < {{ prefetches }}; line++, ahead += 16) {
{% for part in range(span) %}
                        PREFETCH(ahead + {{ part * panel_words }});
{% endfor %}
                    }
                    {{ pointer }}values = a[i] + k;
                    {{ sums_type }} sums[{{ wide }}], *total = totals[numbers[i]];
                    #pragma unroll
                    for (int v = 0; v < {{ wide }}; v++) sums[v] = total[v];
                    #pragma unroll 1
                    for (; left; left &= left - 1) {
                        const long j = LOWEST_BIT(left);
                        const {{ word }} value = {{ "LOOSE(%s, uint, values + j)" % x.argument.qualifiers if pairs else "values[j]" }};
                        global const float *across = b + j * {{ vectors * output.width }};
                        OPAQUE(across);
                        #pragma unroll
                        for (int v = 0; v < {{ wide }}; v++) {
                            const {{ sums_type }} weight = ((global const {{ sums_type }} *)(across + v / {{ vectors }} * {{ panel_words }}))[v % {{ vectors }}];
                            sums[v] = {{ "dot_bf16_%d(value, weight, sums[v])" % output.width if pairs else "value * weight + sums[v]" }};
                        }
                    }
                    #pragma unroll
                    for (int v = 0; v < {{ wide }}; v++) total[v] = sums[v];
                }
            }
        }

        #pragma unroll 1
        for (int i = 0; i < rows; i++)
            #pragma unroll
            for (int v = 0; v < {{ wide }}; v++) {
                const int n = (panel * {{ vectors }} + v) * {{ output.width }};
{% if panels * wide * output.width - product.columns >= output.width %}
                if (n >= {{ product.columns }}) break;
{% endif %}
                const {{ sums_type }} value = $finish({{ arguments }}, totals[i][v] + 0.0f, group, top + i, n);
                {{ output.store("value", "group", "top + i", "n") }};
            }
    }
}
