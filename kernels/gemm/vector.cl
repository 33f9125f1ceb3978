{# The CPU's core: a tile of sums in vector registers. A column is a panel of one group's packed weights.
   Rows are read where they lie or, if `gathers`, copied to scratch, where a block of them serves all the panels.
   If the window `slides` along the lines of a few channels, only the tiles at an edge of the image are copied. #}
{% from "gemm/vector_row.cl" import finish_row with context %}
{% include "gemm/loader.cl" %}
{% include "epilogue.cl" %}
{% set output, window = epilogue.output, product.window %}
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
{# One step along the depth. `value` is the code for that of row r. #}
{% macro multiply(value) %}
#pragma unroll
for (int i = 0; i < {{ rows * vectors }}; i++) {
    const int r = i / {{ vectors }}, v = i % {{ vectors }};
    const {{ sums_type }} across = ((global const {{ sums_type }} *)b)[v];
    sums[i] = {{ "dot_bf16_%d(%s, across, sums[i])" % (output.width, value) if pairs else "%s * across + sums[i]" % value }};
}
b += {{ step * vectors * output.width }};
{%- endmacro %}
{% if product.by_lines %}
// Whether the window's lines lie inside the input, for this many values each.
INLINE bool $is_inside($Row place, int length) {
    return place.top >= 0 && place.top + {{ window.span(0) }} <= {{ product.x.shape[3] }} && place.left >= 0 && place.left + length <= {{ product.x.shape[4] }};
}
{% endif %}
{% if gathers %}

INLINE void $gather({{ parameters }}, int group, $Row place, local {{ scalar }} *line) {
  {% if product.by_lines %}
    if ($is_inside(place, {{ padded_run }})) {
    #pragma unroll
{{ gather(x.load("group", "place.image", "run / %d" % window.kernel[0], "place.top + run %% %d * %d" % (window.kernel[0], window.dilation[0]), "place.left + k")) }}
    } else
  {% endif %}
    #pragma unroll 1
{{ gather("$fetch(%s, group, place, run, k)" % arguments) }}
    line[{{ product.depth }}] = 0;
}
{% endif %}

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
        global const {{ scalar }} *first = weights + {{ weights.index("group", "panel", 0, 0, 0) }};
        // The next panel comes from memory while this one is multiplied.
        global const uchar *ahead = (global const uchar *)(first + {{ depth * vectors * output.width }});

        for (int m = top; m < bottom; m += {{ rows }}) {
            // `sums` has to stay in registers; `totals` takes them over, and a loop may index it.
            {{ sums_type }} sums[{{ rows * vectors }}], totals[{{ rows * vectors }}];
            #pragma unroll
            for (int i = 0; i < {{ rows * vectors }}; i++) sums[i] = totals[i] = 0.0f;
            global const {{ scalar }} *b = first;
{% if slides %}
            const $Row corner = $locate(m);
            if (m + {{ rows }} <= bottom && (uint)m % {{ product.size[1] }} + {{ rows }} <= {{ product.size[1] }} && $is_inside(corner, {{ (rows - 1) * window.stride[1] + product.run }})) {
                #pragma unroll 1
                for (int channel = 0; channel < {{ product.x.shape[2] }}; channel++)
                #pragma unroll 1
                for (int down = 0; down < {{ window.kernel[0] }}; down++) {
                    {{ x.argument.type }}line = source + {{ x.index("group", "corner.image", "channel", "corner.top + down * %d" % window.dilation[0], "corner.left") }};
                    PREFETCH_NEAR(line + {{ x.index(0, 0, 0, 2 * window.stride[0], 0) }});
                    #pragma unroll {{ product.run if rows * vectors * product.run <= 72 else 1 }}
                    for (int k = 0; k < {{ product.run }}; k++, line++) {
                        OPAQUE(line);  // or the compiler keeps the values that two steps share, and spills the sums
                        {{ multiply("line[r * %d]" % window.stride[1]) | indent(24) }}
                    }
                }
            } else
{% endif %}
            #pragma unroll 1
            for (int run = 0; run < {{ runs }}; run++) {
{% if row_bytes %}
  {% set share = rows * row_bytes // window.kernel[1] %}
                // The next tile's rows come from memory too. The runs along one line of the window each ask for a share.
                int here;
                $find(group, $locate(m), run, 0, &here);
                global const uchar *coming = (global const uchar *)(source + here) + {{ rows * row_bytes }} + run % {{ window.kernel[1] }} * {{ share }};
{% endif %}
                {{ space }} const {{ scalar }} *a[{{ rows }}];
{% if gathers %}
                local {{ scalar }} *gathered = (local {{ scalar }} *)scratch{{ " + (m - top) * %d" % pitch if panels > 1 }};
                if (c == column || panel == 0)
                    #pragma unroll 1
                    for (int r = m; r < min(m + {{ rows }}, bottom); r++) $gather({{ arguments }}, group, $locate(r), gathered + (r - m) * {{ pitch }});
{% endif %}
                #pragma unroll
                for (int i = 0; i < {{ rows }}; i++) {
{% if gathers %}
                    a[i] = gathered + min(i, bottom - 1 - m) * {{ pitch }};
{% else %}
                    int offset;
                    int inside = $find(group, $locate(min(m + i, bottom - 1)), run, 0, &offset);
  {% if runs > 1 %}
                    OPAQUE(offset);  // or the compiler finds these in vector registers, which the sums need
                    OPAQUE(inside);
  {% endif %}
                    a[i] = {{ "!inside ? padding : " if padded }}source + offset;
{% endif %}
                }
                #pragma unroll 1
{% if product.is_long %}
                for (int start = 0; start < {{ run }}; start += {{ product.stretch }}) {
                #pragma unroll 1
{% endif %}
                for (long k = {{ "start" if product.is_long else 0 }}; k < {{ "min(start + %d, %d)" % (product.stretch, run) if product.is_long else run }}; k += {{ step }}) {
{% for line in range(prefetches) %}
                    PREFETCH(ahead);
                    ahead += {{ prefetch_bytes }};
{% endfor %}
{% if row_bytes %}
                    PREFETCH_NEAR(coming);
                    coming += {{ -(-share * step // product.run) }};
{% endif %}
                    {{ multiply("LOOSE(%s const, uint, a[r] + k)" % space if pairs else "a[r][k]") | indent(20) }}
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
                {{ finish_row("m + i", vectors, "totals[i * %d + v]" % vectors, panels * vectors, product.depth < 512) | indent(16) }}
            }
        }
    }
}
