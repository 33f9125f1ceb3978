{# The CPU's core: a tile of sums in vector registers. A column is a panel of one group's packed weights.
   Rows are read where they lie or, if `gathers`, first copied to scratch a block at a time. #}
{% from "gemm/vector_row.cl" import finish_row with context %}
{% include "gemm/loader.cl" %}
{% include "epilogue.cl" %}
{% set output = epilogue.output %}
{% set sums_type = vector("float", output.width) %}
{% set scalar = "ushort" if pairs else "float" %}
{% set space = "local" if gathers else x.argument.space %}
{% set runs, run = (1, depth) if gathers else (product.runs, product.run) %}
{% set step = 2 if pairs else 1 %}
{% macro gather(floats) %}
{% set value = "narrow_bf16_%d(%s)" % (width, floats) if pairs else floats %}
                for (int run = 0; run < {{ product.runs }}; run++)
                    for (int k = 0; k < {{ product.run }}; k += {{ width }})
{% if width > 1 %}
                        WRITE_LOOSE(local, {{ scalar }}, {{ width }}, line + run * {{ product.run }} + k, {{ value }});
{%- else %}
                        line[run * {{ product.run }} + k] = {{ value }};
{%- endif %}
{% endmacro %}
{{ body }} {
{% if padded %}
    {{ space }} const {{ scalar }} *const padding = {{ "(local %s *)scratch" % scalar if space == "local" else "zeros" }};
  {% if space == "local" %}
    for (int k = 0; k < {{ run }}; k++) ((local {{ scalar }} *)scratch)[k] = 0;
  {% endif %}
{% endif %}
    for (int top = row; top < row_end; top += {{ block }})
    for (int c = column; c < column_end; c++) {
        const int bottom = min(top + {{ block }}, row_end), group = (uint)c / {{ panels }}, panel = (uint)c % {{ panels }};
{% if gathers %}
        local {{ scalar }} *gathered = (local {{ scalar }} *)scratch;
        if (c == column || panel == 0)
            for (int r = top; r < bottom; r++) {
                const $Row place = $locate(r);
                local {{ scalar }} *line = gathered + (r - top) * {{ pitch }};
  {% if product.by_lines %}
    {% set kernel, gap = product.window.kernel[0], product.window.dilation[0] %}
                // Most windows lie wholly inside the input, and need no checks.
                if (place.top >= 0 && place.top + {{ product.window.span(0) }} <= {{ product.x.shape[3] }} && place.left >= 0 && place.left + {{ padded_run }} <= {{ product.x.shape[4] }}) {
                    #pragma unroll
{{ gather(x.load("group", "place.image", "run / %d" % kernel, "place.top + run %% %d * %d" % (kernel, gap), "place.left + k")) }}
                } else
  {% endif %}
                #pragma unroll 1
{{ gather("$fetch(%s, group, place, run, k)" % arguments) }}
                line[{{ product.depth }}] = 0;
            }
{% endif %}
        global const {{ scalar }} *first = weights + {{ weights.index("group", "panel", 0, 0, 0) }};
        // The next panel comes from memory while this one is multiplied.
        global const uchar *ahead = (global const uchar *)(first + {{ depth * vectors * output.width }});

        for (int m = top; m < bottom; m += {{ rows }}) {
            // `sums` has to stay in registers; `totals` takes them over, and a loop may index it.
            {{ sums_type }} sums[{{ rows * vectors }}], totals[{{ rows * vectors }}];
            #pragma unroll
            for (int i = 0; i < {{ rows * vectors }}; i++) sums[i] = totals[i] = 0.0f;
            global const {{ scalar }} *b = first;
{% if not gathers %}
            $Row places[{{ rows }}];
            #pragma unroll
            for (int i = 0; i < {{ rows }}; i++) places[i] = $locate(min(m + i, bottom - 1));
{% endif %}
            #pragma unroll 1
            for (int run = 0; run < {{ runs }}; run++) {
                {{ space }} const {{ scalar }} *a[{{ rows }}];
                #pragma unroll
                for (int i = 0; i < {{ rows }}; i++) {
{% if gathers %}
                    a[i] = gathered + (min(m + i, bottom - 1) - top) * {{ pitch }};
{% else %}
                    int offset;
                    const bool inside = $find(group, places[i], run, 0, &offset);
                    a[i] = {{ "!inside ? padding : " if padded }}source + offset;
{% endif %}
                }
                #pragma unroll 1
{% if product.is_long %}
                for (int start = 0; start < {{ run }}; start += {{ product.stretch }}) {
                #pragma unroll 1
{% endif %}
                for (long k = {{ "start" if product.is_long else 0 }}; k < {{ "min(start + %d, %d)" % (product.stretch, run) if product.is_long else run }}; k += {{ step }}, b += {{ step * vectors * output.width }}) {
{% for line in range(prefetches) %}
                    PREFETCH(ahead);
                    ahead += {{ prefetch_bytes }};
{% endfor %}
                    #pragma unroll
                    for (int i = 0; i < {{ rows * vectors }}; i++) {
                        const int r = i / {{ vectors }}, v = i % {{ vectors }};
                        const {{ sums_type }} across = ((global const {{ sums_type }} *)b)[v];
{% if pairs %}
                        sums[i] = dot_bf16_{{ output.width }}(LOOSE({{ space }} const, uint, a[r] + k), across, sums[i]);
{% else %}
                        sums[i] = a[r][k] * across + sums[i];
{% endif %}
                    }
                }
{% if product.is_long %}
                #pragma unroll
                for (int i = 0; i < {{ rows * vectors }}; i++) totals[i] += sums[i], sums[i] = 0.0f;
                }
{% endif %}
            }

{% if not product.is_long %}
            #pragma unroll
            for (int i = 0; i < {{ rows * vectors }}; i++) totals[i] = sums[i]{{ " + 0.0f" if product.sparse }};
{% endif %}
            #pragma unroll {{ rows if unrolled else 1 }}
            for (int i = 0; i < {{ rows }}; i++) {
                if (m + i >= bottom) break;
                {{ finish_row("m + i", vectors, "totals[i * %d + v]" % vectors, panels * vectors) | indent(16) }}
            }
        }
    }
}
