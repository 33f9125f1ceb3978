{# From the products at Winograd's points to each tile of the output. #}
{% from "items.cl" import each %}
{% from "winograd/transform.cl" import locate, transform %}
{% include "epilogue.cl" %}
{% set output = epilogue.output %}
{% set floats = vector("float", output.width) %}
{% macro load(i, j) %}{{ points.load(i * (side + 2) + j, "r", "c") }}{% endmacro %}
{{ body }} {
{% call each("r", "v", target, tile) %}
{{ locate(tiles, side, output.width) }}
  {% for each in [output] + epilogue.tensors.values() | list if target.is_cpu and each.argument.tensor.stride(3) %}
        #pragma unroll
        for (int i = 0; i < {{ side * side }}; i++)  // for the next tile
            PREFETCH_NEAR({{ each.argument.name }} + {{ each.index("n", "c", "top + i / %d" % side, "left + i %% %d + %d" % (side, side)) }});
  {% endfor %}
        {{ floats }} values[{{ side }}][{{ side }}];
  {% call(i, j, value) transform(matrix, floats, load) %}
        values[{{ i }}][{{ j }}] = {{ value }};
  {% endcall %}
        #pragma unroll {{ 1 if target.is_cpu else side }}
        for (int i = 0; i < {{ side }}; i++)
            #pragma unroll
            for (int j = 0; j < {{ side }}; j++) {
                if (top + i >= {{ output.shape[2] }} || left + j >= {{ output.shape[3] }}) continue;
                const {{ floats }} value = $finish({{ arguments }}, values[i][j], n, c, top + i, left + j);
                {{ output.store("value", "n", "c", "top + i", "left + j") }};
            }
{% endcall %}
}
