{# Writes the loader's rows out as a matrix. A column is one vector of one run of one group. #}
{% from "items.cl" import each %}
{% include "gemm/loader.cl" %}
{% set vectors = padded_run // width %}
{{ body }} {
{% call each("r", "c", target, tile) %}
        const int group = (uint)c / {{ product.runs * vectors }}, run = (uint)c / {{ vectors }} % {{ product.runs }}, k = (uint)c % {{ vectors }} * {{ width }};
        {{ matrix.store("$fetch(%s, group, $locate(r), run, k)" % arguments, "group", "r", "run", "k") }};
{% endcall %}
}
