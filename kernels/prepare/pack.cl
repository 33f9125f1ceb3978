{# Moves a matrix between two layouts, each given by tables of row and column offsets. INT_MIN marks padding. #}
{% from "items.cl" import each %}
INLINE float $value({{ parameters }}, int down, int across) {
    const float value = down == INT_MIN || across == INT_MIN ? 0.0f : {{ source.load("down + across") }};
    return {{ "as_float(%s(as_uint(value)))" % part if part else "value" }};
}

{{ body }} {
{% if target.is_cpu %}
    // Most packings put eight rows side by side, and these are stored as one vector.
    for (int last = row + 7; last < row_end; last += 8, row += 8) {
        const int first = {{ packed_rows.load("row") }};
        int down[8], odd = 0;
        #pragma unroll
        for (int i = 0; i < 8; i++) {
            down[i] = {{ source_rows.load("row + i") }};
            odd |= down[i] == INT_MIN || {{ packed_rows.load("row + i") }} != first + i;
        }
        if (odd) break;
        for (int c = column; c < column_end; c++) {
            const int across = {{ source_columns.load("c") }}, at = first + {{ packed_columns.load("c") }};
            float values[8];
            #pragma unroll
            for (int i = 0; i < 8; i++) values[i] = $value({{ arguments }}, down[i], across);
            #pragma unroll
            for (int i = 0; i < 8; i++) {{ packed.store("values[i]", "at + i") }};
        }
    }
{% endif %}
{% call each("r", "c", target, tile, rows_first=true) %}
        const float value = $value({{ arguments }}, {{ source_rows.load("r") }}, {{ source_columns.load("c") }});
        {{ packed.store("value", "%s + %s" % (packed_rows.load("r"), packed_columns.load("c"))) }};
{% endcall %}
}
