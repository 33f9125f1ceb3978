{# How the CPU's cores end a row: `count` vectors from the start of `panel` go through the epilogue and are stored.
   `total` is the code for vector v. The last panel of a group may reach past its columns.
   Unrolling pays where there is little other work for each value, and costs compiling time. #}
{% macro finish_row(row, count, total, group_vectors, unrolled) %}
{% set output = epilogue.output %}
#pragma unroll {{ count if unrolled else 1 }}
for (int v = 0; v < {{ count }}; v++) {
    const int n = (panel * {{ vectors }} + v) * {{ output.width }};
{% if group_vectors * output.width - product.columns >= output.width %}
    if (n >= {{ product.columns }}) break;
{% endif %}
    const {{ vector("float", output.width) }} value = $finish({{ arguments }}, {{ total }}, group, {{ row }}, n);
    {{ output.store("value", "group", row, "n") }};
}
{%- endmacro %}
