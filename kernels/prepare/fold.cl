{# Scales each output channel's weights, in place. Columns that are neighbours need no table. #}
{% from "items.cl" import each %}
{% set across = columns.load("c") if columns is defined else "c" %}
{{ body }} {
{% if target.is_cpu %}
    for (int r = row; r < row_end; r++) {
        const int down = {{ rows.load("r") }};
        const float factor = {{ scale.load("r") }};
        for (int c = column; c < column_end; c++) {{ weight.store("%s * factor" % weight.load("down + " + across), "down + " + across) }};
    }
{% else %}
  {% call each("r", "c", target, tile) %}
        const int at = {{ rows.load("r") }} + {{ across }};
        {{ weight.store("%s * %s" % (weight.load("at"), scale.load("r")), "at") }};
  {% endcall %}
{% endif %}
}
