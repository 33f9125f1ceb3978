{# Each 3×3 kernel (a row) at each of Winograd's points (a column). #}
{% from "items.cl" import each %}
{{ body }} {
{% if target.is_cpu %}
    // With the kernels side by side, the last loop works on whole vectors.
    float taps[9][{{ tile[0] }}];
    for (int r = row; r < row_end; r++)
        #pragma unroll
        for (int tap = 0; tap < 9; tap++) taps[tap][r - row] = {{ weight.load("r * 9 + tap") }};
{% endif %}
{% call each("r", "c", target, tile, rows_first=true) %}
        float sum = 0.0f;
        #pragma unroll
        for (int tap = 0; tap < 9; tap++) sum += {{ factors.load("c * 9 + tap") }} * {{ "taps[tap][r - row]" if target.is_cpu else weight.load("r * 9 + tap") }};
        {{ transformed.store("sum", "%s + r" % starts.load("c")) }};
{% endcall %}
}
