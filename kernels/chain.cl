{# A row is a strip of the last stage's lines, and a column a slab. Each stage computes the lines that the next one reads:
   none, where it reads only padding. A tile of several strips rolls down the image: the first stage's lines that two
   strips share are moved up, and not computed again. #}
{% set turn = ", turn" if target.has_resident_groups else "" %}
{% set rolls = tile[0] > 1 %}
{% set one_strip %}
const int image = (uint)row / {{ strips }}, slab = column;
{% for stage, _, _ in calls | reverse %}
  {% set this = loop.revindex0 %}
  {% set window = none if loop.first else loop.previtem[0].window %}
  {% if loop.first %}
const int first{{ this }} = (uint)row % {{ strips }} * {{ strip }}, end{{ this }} = min(first{{ this }} + {{ strip }}, {{ stage.lines }});
  {% elif window %}
const int first{{ this }} = max(first{{ this + 1 }} * {{ window.stride[0] }} - {{ window.pad[0] }}, 0);
const int end{{ this }} = max(min((end{{ this + 1 }} - 1) * {{ window.stride[0] }} + {{ window.span(0) - window.pad[0] }}, {{ stage.lines }}), first{{ this }});
  {% else %}
const int first{{ this }} = first{{ this + 1 }}, end{{ this }} = end{{ this + 1 }};
  {% endif %}
{% endfor %}
{% if rolls %}
const int kept = (uint)row % {{ strips }} ? max(held_end - first0, 0) : 0;
local const uchar *shared = scratch + (first0 - held_first) * {{ line_bytes }};
for (int i = 0; i < kept * {{ line_bytes }}; i += {{ 4 * target.vector_width }})
    WRITE_LOOSE(local, uint, {{ target.vector_width }}, (local uint *)(scratch + i), READ_LOOSE(local const, uint, {{ target.vector_width }}, (local const uint *)(shared + i)));
held_first = first0, held_end = end0;
{% endif %}
{% for stage, pointers, rows in calls %}
{{ stage.body.name }}({{ pointers | join(", ") }}, scratch + {{ used }},
    (image * {{ stage.lines }} + first{{ loop.index0 }}{{ " + kept" if rolls and loop.first }}) * {{ rows }}, (image * {{ stage.lines }} + end{{ loop.index0 }}) * {{ rows }},
  {% if stage.slab %}
    {% set columns = stage.slab // stage.body.channels %}
    slab * {{ columns }}, min((slab + 1) * {{ columns }}, {{ stage.body.extent[1] }}){{ turn }});
  {% else %}
    0, {{ stage.body.extent[1] }}{{ turn }});
  {% endif %}
  {% if not loop.last and not target.is_cpu %}
barrier(CLK_LOCAL_MEM_FENCE);
  {% endif %}
{% endfor %}
{% endset %}
{{ body }} {
{% if rolls %}
    for (int held_first = 0, held_end = 0; row < row_end; row++) {
        {{ one_strip | trim | indent(8) }}
    }
{% else %}
    {{ one_strip | trim | indent(4) }}
{% endif %}
}
