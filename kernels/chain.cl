{# A row is a strip of the last stage's lines, and a column a slab. Each stage computes the lines that the next one reads:
   none, where it reads only padding. #}
{% set turn = ", turn" if target.has_resident_groups else "" %}
{{ body }} {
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
{% for stage, pointers, rows in calls %}
    {{ stage.body.name }}({{ pointers | join(", ") }}, scratch + {{ used }},
        (image * {{ stage.lines }} + first{{ loop.index0 }}) * {{ rows }}, (image * {{ stage.lines }} + end{{ loop.index0 }}) * {{ rows }},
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
}
