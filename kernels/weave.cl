{# The element-wise kernel for interleaving a few lines, or taking them apart: one side is [n, lines, length], and the
   other [n, length × lines]. An item is a vector of each line, and both sides are read and written in whole vectors. #}
{% from "items.cl" import each %}
{% include "epilogue.cl" %}
{% set output = epilogue.output %}
{% set width = output.width %}
{% set floats = vector("float", width) %}
{% set size = (output if joins else source).shape[1] %}
{% macro woven(i) %}(c * {{ lines }} + {{ i }}) * {{ width }}{% endmacro %}
{{ body }} {
{% call each("n", "c", target, tile) %}
  {% for i in range(lines) %}
        const {{ floats }} in{{ i }} = {{ source.load("n", i, "c * %d" % width) if joins else source.load("n", "min(%s, %d)" % (woven(i), (size - 1) // width * width)) }};
  {% endfor %}
  {% for i in range(lines) %}
    {% set at = ("n", woven(i)) if joins else ("n", i, "c * %d" % width) %}
        const {{ floats }} out{{ i }} = ({{ floats }})(
    {%- for j in range(width) %}
      {% set place = i * width + j if joins else j * lines + i %}
{{ lane("in%d" % (place % lines), place // lines, width) if joins else lane("in%d" % (place // width), place % width, width) }}{{ ", " if not loop.last }}
    {%- endfor %});
        {{ "if (%s < %d) " % (woven(i), size) if joins }}{{ output.store("$finish(%s, out%d, %s)" % (arguments, i, at | join(", ")), *at) }};
  {% endfor %}
{% endcall %}
}
