{# Multiplies the square `cells` by a constant matrix from both sides, and hands each result to the caller. #}
{% macro transform(matrix, floats, load) %}
{% set size = matrix[0] | length %}
{% for j in range(size) %}
  {% set column = [] %}
  {% for i in range(size) %}
        const {{ floats }} cell{{ i }}{{ j }} = {{ load(i, j) }};
    {% set _ = column.append("cell%d%d" % (i, j)) %}
  {% endfor %}
  {% for factors in matrix %}
        const {{ floats }} half{{ loop.index0 }}_{{ j }} = {{ weighted_sum(factors, column) }};
  {% endfor %}
{% endfor %}
{% for i in range(matrix | length) %}
  {% set line = [] %}
  {% for j in range(size) %}{% set _ = line.append("half%d_%d" % (i, j)) %}{% endfor %}
  {% for factors in matrix %}
{{ caller(i, loop.index0, weighted_sum(factors, line)) }}
  {%- endfor %}
{% endfor %}
{% endmacro %}

{# A row is a tile of one image; a column is a vector of channels. #}
{% macro locate(tiles, side, width) %}
        const int n = (uint)r / {{ tiles[0] * tiles[1] }}, c = v * {{ width }};
        const int top = (uint)r / {{ tiles[1] }} % {{ tiles[0] }} * {{ side }}, left = (uint)r % {{ tiles[1] }} * {{ side }};
{% endmacro %}
