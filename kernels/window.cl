{# A row is a run of neighbouring outputs in one line; a column is a vector of channels. #}
{% from "items.cl" import each %}
{% include "epilogue.cl" %}
{% set floats = vector("float", x.width) %}
{% set height, width = x.shape[2:] %}
{% set lines, across = epilogue.output.shape[2:] %}
{% set neutral = "(%s)(%s)" % (floats, "-INFINITY" if operation == "max" else "0.0f") %}
{% macro accumulate(total, weight) %}
{{ total }} = {{ {
    "depthwise": "cell * %s + %s" % (weight, total),
    "squares": "cell * cell + %s" % total,
    "average": "cell + %s" % total,
    "max": "larger_%d(cell, %s)" % (x.width, total),
}[operation] }};
{%- endmacro %}
{% if operation == "average" %}
// How many of a window's cells count in the divisor, along one axis.
INLINE int $counted(int start, int cells, int gap, int low, int high) {
    return min(cells, (high - start + gap - 1) / gap) - (max(low - start, 0) + gap - 1) / gap;
}
{% macro counted(start, axis, size) %}
$counted({{ start }}, {{ window.kernel[axis] }}, {{ window.dilation[axis] }}, {{ -window.pad[axis] if count_pad else 0 }}, {{ size + window.pad[axis + 2] if count_pad else size }})
{%- endmacro %}
{% endif %}
{{ body }} {
{% call each("r", "v", target, tile) %}
        const int c = v * {{ x.width }}, first = (uint)r % {{ runs }} * {{ run }};
        const int line = (uint)r / {{ runs }} % {{ lines }}, n = (uint)r / {{ runs * lines }};
        const int top = line * {{ window.stride[0] }} - {{ window.pad[0] }}, left = first * {{ window.stride[1] }} - {{ window.pad[1] }};
        {{ floats }} totals[{{ run }}];
        #pragma unroll
        for (int i = 0; i < {{ run }}; i++) totals[i] = {{ neutral }};

        #pragma unroll {{ window.kernel[0] if window.taps <= 9 and not target.is_cpu else 1 }}
        for (int i = 0; i < {{ window.kernel[0] }}; i++) {
            const int h = top + i * {{ window.dilation[0] }};
            const bool inside = (uint)h < {{ height }};
  {% if target.is_cpu or window.taps > 9 %}
            if (!inside) continue;
  {% endif %}
            {{ floats }} cell;
  {% if readers %}
    {% for j in range(window.kernel[1] if weights else 0) %}
            const {{ floats }} weight{{ j }} = {{ weights.load("c", "i * %d + %d" % (window.kernel[1], j)) }};
    {% endfor %}
    {% for at, outputs in readers %}
            cell = inside{{ " && (uint)(left + %d) < %d" % (at, width) if at not in always_inside }} ? {{ x.load("n", "c", "h", "left + %d" % at) }} : {{ neutral }};
      {% for output, tap in outputs %}
            {{ accumulate("totals[%d]" % output, "weight%d" % tap) }}
      {% endfor %}
    {% endfor %}
  {% else %}
            {{ floats }} part = {{ neutral }};  // a line at a time keeps the rounding error of a large window small
            for (int j = 0; j < {{ window.kernel[1] }}; j++) {
                const int w = left + j * {{ window.dilation[1] }};
                cell = inside && (uint)w < {{ width }} ? {{ x.load("n", "c", "h", "w") }} : {{ neutral }};
                {{ accumulate("part", weights and weights.load("c", "i * %d + j" % window.kernel[1])) }}
            }
            totals[0] = {{ "larger_%d(part, totals[0])" % x.width if operation == "max" else "part + totals[0]" }};
  {% endif %}
        }

        #pragma unroll
        for (int i = 0; i < {{ run }}; i++) {
  {% if across % run %}
            if (first + i >= {{ across }}) continue;
  {% endif %}
  {% if operation == "average" %}
            totals[i] *= 1.0f / ({{ counted("top", 0, height) }} * {{ counted("left + i * %d" % window.stride[1], 1, width) }});
  {% endif %}
            totals[i] = $finish({{ arguments }}, totals[i], n, c, line, first + i);
        }
        #pragma unroll
        for (int i = 0; i < {{ run }}; i++)
            {{ "if (first + i < %d) " % across if across % run }}{{ epilogue.output.store("totals[i]", "n", "c", "line", "first + i") }};
{% endcall %}
}
