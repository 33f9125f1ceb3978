{# A resident kernel runs many launches. The tiles of all of them are numbered in order, and a record of its table
   describes one: its tiles, its body, then a buffer and an offset for each tensor. #}
{% from "launch/region.cl" import region %}
{% macro head(target, buffers) %}
enum { FIRST, END, BODY_NUMBER, TENSORS };

__attribute__((reqd_work_group_size({{ target.group }}, 1, 1)))
kernel void resident(
    volatile global uint *counters, global const ulong *restrict records, uint first_launch, uint end_launch
{%- for number in range(buffers) %}, global uchar *buffer{{ number }}{% endfor %}{{ ", local uchar *scratch" if target.is_cpu }})
{%- endmacro %}

{# Computes `tile` of `record`. #}
{% macro compute(target, bodies) %}
switch ((int)record[BODY_NUMBER]) {
{% for body in bodies %}
case {{ loop.index0 }}: {
    {{ region(body, *body.extent) | indent(4) }}
  {% for argument in body.arguments %}
    {{ argument.type }}tensor{{ loop.index0 }} = ({{ argument.type }})(buffers[record[TENSORS + {{ 2 * loop.index0 }}]] + record[TENSORS + {{ 2 * loop.index0 + 1 }}]);
  {% endfor %}
  {% if not target.is_cpu and not body.awaits %}
    await_earlier(&turn);
  {% endif %}
    {{ body.name }}({% for argument in body.arguments %}tensor{{ loop.index0 }}, {% endfor %}(local uchar *)scratch, row, row_end, column, column_end{{ ", &turn" if not target.is_cpu }});
    break;
}
{% endfor %}
}
{%- endmacro %}
