{# Runs the caller's code for each item (r, c) of the body's region: in order on a CPU, shared out on a GPU. #}
{% macro each(r, c, target, tile, rows_first=false) %}
{% if target.is_cpu and rows_first %}
    for (int {{ c }} = column; {{ c }} < column_end; {{ c }}++)
    for (int {{ r }} = row; {{ r }} < row_end; {{ r }}++) {
{% elif target.is_cpu %}
    for (int {{ r }} = row; {{ r }} < row_end; {{ r }}++)
    for (int {{ c }} = column; {{ c }} < column_end; {{ c }}++) {
{% else %}
    for (uint item = get_local_id(0); item < (row_end - row) * {{ tile[1] }}; item += {{ target.group }}) {
        const int {{ r }} = row + item / {{ tile[1] }}, {{ c }} = column + item % {{ tile[1] }};
        if ({{ c }} >= column_end) continue;
{% endif %}
{{ caller() }}
    }
{% endmacro %}
