{# Copies rows of 16-bit matrices into a chain's local memory. A column is 8 values; the matrices lie side by side. #}
{{ body }} {
    const uint id = get_local_id(0);
{% for source, first in sources %}
  {% set columns = [source.shape[1] // 8, tile[1], threads] | min %}
    for (int c = column + id % {{ columns }}; c < min(column_end, {{ source.shape[1] // 8 }}) && id < {{ threads // columns * columns }}; c += {{ columns }})
        #pragma unroll 4
        for (int r = row + id / {{ columns }}; r < row_end; r += {{ threads // columns }})
  {% if source.vectors.are_whole %}
            copy_async(true, local_address(link) + 2 * ({{ link.index("r", "8 * c + %d" % first) }}), {{ source.argument.name }} + {{ source.index("r", "8 * c") }}, 16);
  {% else %}
            {{ link.write(source.read("r", "8 * c"), "r", "8 * c + %d" % first) }};
  {% endif %}
{% endfor %}
    close_copies();
    AWAIT_COPIES(0);
}
