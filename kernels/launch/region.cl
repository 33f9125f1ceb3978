{# Declares the region of a body's grid that `tile` stands for. The columns' tiles come first. #}
{% macro region(body, rows, columns) %}
const uint across = ({{ columns }} + {{ body.tile[1] - 1 }}) / {{ body.tile[1] }};
const int row = tile / across * {{ body.tile[0] }}, row_end = min(row + {{ body.tile[0] }}, {{ rows }});
const int column = tile % across * {{ body.tile[1] }}, column_end = min(column + {{ body.tile[1] }}, {{ columns }});
{%- endmacro %}
