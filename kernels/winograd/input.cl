{# From the cells under each tile to the values at Winograd's points. #}
{% from "items.cl" import each %}
{% from "winograd/transform.cl" import locate, transform %}
{% set floats = vector("float", x.width) %}
{% macro load(i, j) %}
{% set h, w = "top + %d" % (i - pad[0]), "left + %d" % (j - pad[1]) %}
(uint)({{ h }}) < {{ x.shape[2] }} && (uint)({{ w }}) < {{ x.shape[3] }} ? {{ x.load("n", "c", h, w) }} : ({{ floats }})(0.0f)
{%- endmacro %}
{{ body }} {
{% call each("r", "v", target, tile) %}
{{ locate(tiles, side, x.width) }}
  {% if target.is_cpu %}
        // The next tile's new cells.
        #pragma unroll
        for (int i = 0; i < {{ (side + 2) * side }}; i++)
            PREFETCH_NEAR(source + {{ x.index("n", "c", "top + i / %d - %d" % (side, pad[0]), "left + i %% %d + %d" % (side, side + 2 - pad[1])) }});
  {% endif %}
  {% call(i, j, value) transform(matrix, floats, load) %}
        {{ points.store(value, i * (side + 2) + j, "r", "c") }};
  {% endcall %}
{% endcall %}
}
