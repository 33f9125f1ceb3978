{# Rows and columns are those of the tensors; a column is one vector. #}
{% from "items.cl" import each %}
{% include "epilogue.cl" %}
{{ body }} {
{% call each("r", "c", target, tile) %}
        const int at = c * {{ source.width }};
  {% if target.is_cpu and source.argument.tensor.bytes > 2**22 and source.shape[0] > 8 and source.shape[1] <= 256 %}
        PREFETCH(source + {{ source.index("r + 12", "at") }});  // the hardware does not see a pattern in short rows
  {% endif %}
        const {{ vector("float", source.width) }} value = $finish({{ arguments }}, {{ source.load("r", "at") }}, r, at);
        {{ epilogue.output.store("value", "r", "at") }};
{% endcall %}
}
