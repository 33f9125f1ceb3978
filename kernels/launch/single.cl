{# A body as a kernel of its own: one work-group for each tile, with the columns' tiles first. #}
__attribute__((reqd_work_group_size({{ body.threads }}, 1, 1)))
kernel void {{ name }}(
{% for argument in body.arguments %}
    global uchar *buffer{{ loop.index0 }}, ulong offset{{ loop.index0 }}{{ "," if not loop.last or body.generic }}
{% endfor %}
{% if body.generic %}
    int rows, int columns
{% endif %}
) {
{% if not body.generic %}
    const int rows = {{ body.extent[0] }}, columns = {{ body.extent[1] }};
{% endif %}
{% if "wgmma" in target.features and body.groups_per_unit > 1 %}
    asm volatile("//@ .minnctapersm {{ body.groups_per_unit }}");  // limits the registers
{% endif %}
    local uint4 scratch[{{ body.local_bytes // 16 + 1 }}] __attribute__((aligned({{ alignment }})));
    const uint tile = get_group_id(0), across = (columns + {{ body.tile[1] - 1 }}) / {{ body.tile[1] }};
    const int row = tile / across * {{ body.tile[0] }}, column = tile % across * {{ body.tile[1] }};
    {{ body.name }}(
{% for argument in body.arguments %}
        ({{ argument.type }})(buffer{{ loop.index0 }} + offset{{ loop.index0 }}),
{% endfor %}
        (local uchar *)scratch, row, min(row + {{ body.tile[0] }}, rows), column, min(column + {{ body.tile[1] }}, columns));
}
