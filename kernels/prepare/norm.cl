{# Batch norm after a bias, as one scale and one shift for each channel. #}
{% from "items.cl" import each %}
{{ body }} {
{% call each("r", "c", target, tile) %}
        const float factor = {{ gamma.load("c") }} / sqrt({{ variance.load("c") }} + {{ eps.load(0) }});
        {{ scale.store("factor", "c") }};
        {{ shift.store("(%s - %s) * factor + %s" % (bias.load("c"), mean.load("c"), beta.load("c")), "c") }};
{% endcall %}
}
