{# Scales each output channel's weights, in place. #}
{% from "items.cl" import each %}
{{ body }} {
{% call each("r", "c", target, tile) %}
        const int at = {{ rows.load("r") }} + {{ columns.load("c") }};
        {{ weight.store("%s * %s" % (weight.load("at"), scale.load("r")), "at") }};
{% endcall %}
}
