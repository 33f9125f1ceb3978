{# A body as a kernel of its own: one work-group for each tile. #}
{% from "launch/region.cl" import region %}
__attribute__((reqd_work_group_size({{ body.threads }}, 1, 1)))
kernel void {{ name }}(
{% for argument in body.arguments %}
    global uchar *buffer{{ loop.index0 }}, ulong offset{{ loop.index0 }},
{% endfor %}
    int backwards{{ ", int rows, int columns" if body.generic }}
) {
{% if "wgmma" in target.features and body.groups_per_unit > 1 and body.tiles > target.units %}
    asm volatile("//@ .minnctapersm {{ body.groups_per_unit }}");  // limits the registers
{% endif %}
    local uint4 scratch[{{ body.local_bytes // 16 + 1 }}] __attribute__((aligned({{ alignment }})));
    const uint tile = backwards ? get_num_groups(0) - 1 - get_group_id(0) : get_group_id(0);
    {{ region(body, *(("rows", "columns") if body.generic else body.extent)) | indent(4) }}
    {{ body.name }}(
{% for argument in body.arguments %}
        ({{ argument.type }})(buffer{{ loop.index0 }} + offset{{ loop.index0 }}),
{% endfor %}
        (local uchar *)scratch, row, row_end, column, column_end{{ ", 0" if target.has_resident_groups }});
}
