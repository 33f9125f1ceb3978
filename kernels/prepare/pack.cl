{# Moves a matrix between two layouts, each given by tables of row and column offsets. INT_MIN marks padding. #}
{% from "items.cl" import each %}
{{ body }} {
{% call each("r", "c", target, tile, rows_first=true) %}
        const int down = {{ source_rows.load("r") }}, across = {{ source_columns.load("c") }};
        float value = down == INT_MIN || across == INT_MIN ? 0.0f : {{ source.load("down + across") }};
  {% if part %}
        value = as_float({{ part }}(as_uint(value)));
  {% endif %}
        {{ packed.store("value", "%s + %s" % (packed_rows.load("r"), packed_columns.load("c"))) }};
{% endcall %}
}
