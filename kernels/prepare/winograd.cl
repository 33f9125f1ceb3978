{# Each 3×3 kernel (a row) at each of Winograd's points (a column). #}
{% from "items.cl" import each %}
{{ body }} {
{% call each("r", "c", target, tile, rows_first=true) %}
        float sum = 0.0f;
        #pragma unroll
        for (int tap = 0; tap < 9; tap++) sum += {{ factors.load("c * 9 + tap") }} * {{ weight.load("r * 9 + tap") }};
        {{ transformed.store("sum", "%s + r" % starts.load("c")) }};
{% endcall %}
}
