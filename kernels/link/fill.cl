{# Copies rows of 16-bit matrices into a chain's local memory. A column is 8 values; the matrices lie side by side.
   The values pass through registers, since a direct copy is slow unless its pieces stay together. #}
{{ body }} {
    const uint id = get_local_id(0);
{% for source, first in sources %}
  {% set columns = [source.shape[1] // 8, tile[1], threads] | min %}
  {% set step = threads // columns %}
  {% set each = -(-tile[0] // step) %}
  {% set batch = -(-each // (-(-each // most))) %}
    for (int c = column + id % {{ columns }}; c < min(column_end, {{ source.shape[1] // 8 }}) && id < {{ step * columns }}; c += {{ columns }})
        for (int r = row + id / {{ columns }}; r < row_end; r += {{ batch * step }}) {
            uint4 pieces[{{ batch }}];
            #pragma unroll
            for (int i = 0; i < {{ batch }}; i++)
                pieces[i] = r + i * {{ step }} < row_end ? as_uint4({{ source.read("r + i * %d" % step, "8 * c") }}) : (uint4)(0);
            #pragma unroll
            for (int i = 0; i < {{ batch }}; i++)
                if (r + i * {{ step }} < row_end) {{ link.write("as_ushort8(pieces[i])", "r + i * %d" % step, "8 * c + %d" % first) }};
        }
{% endfor %}
}
