{# Rows and columns are those of the tensors; a column is one vector. #}
{% from "items.cl" import each %}
{% include "epilogue.cl" %}
{{ body }} {
{% call each("r", "c", target, tile) %}
        const int at = c * {{ source.width }};
        const {{ vector("float", source.width) }} value = $finish({{ arguments }}, {{ source.load("r", "at") }}, r, at);
        {{ epilogue.output.store("value", "r", "at") }};
{% endcall %}
}
