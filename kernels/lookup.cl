{# A column is a vector along the output's innermost axis; a row is a position along all the others. #}
{% from "items.cl" import each %}
{% include "epilogue.cl" %}
{% set output = epilogue.output %}
{% set floats = vector("float", x.width) %}
{% set coordinates = output.vectors.coordinates %}
{# The input's value, blended along the given axes, with the other axes at the positions named. #}
{% macro sample(axes, names) %}
{% if axes %}
  {% set before, after = names[:axes[0]], names[axes[0] + 1:] %}
blend_{{ x.width }}({{ sample(axes[1:], before + ["low%d" % axes[0]] + after) }}, {{ sample(axes[1:], before + ["high%d" % axes[0]] + after) }}, share{{ axes[0] }})
{%- else %}
  {% if starts %}
pick_{{ x.width }}({{ x.load(*(names[:inner] + ["start"] + names[inner + 1:])) }}, {{ names[inner] }})
  {%- else %}
{{ x.load(*names) }}
  {%- endif %}
{%- endif %}
{% endmacro %}
{{ body }} {
{% call each("r", "c", target, tile) %}
        const int i{{ inner }} = c * {{ x.width }};
        uint rest = r;
  {% for axis in outer | reverse %}
        const int i{{ axis }} = rest % {{ output.shape[axis] }};
        rest /= {{ output.shape[axis] }};
  {% endfor %}
  {% set sources = [] %}
  {% for name in coordinates %}
    {% set axis = loop.index0 %}
    {% for role, table in lookups.get(axis, {}).items() %}
        const {{ vector("float" if role == "share" else "int", table.width) }} {{ role }}{{ axis }} = {{ table.load(name) }};
    {% endfor %}
    {% set _ = sources.append("low%d" % axis if axis in lookups else name) %}
  {% endfor %}
  {% set whole = lookups | reject("equalto", inner if starts else none) | list %}
  {% if starts %}
        // The lanes are picked from one vector of the input; along this axis, the tables count from its start.
        const int start = {{ starts.load("c") }};
  {% endif %}
        {{ floats }} value = {% if fill and whole %}(low{{ whole | join(" | low") }}) < 0 ? ({{ floats }})({{ fill }}) : {% endif %}{{ sample(blended, sources) }};
  {% if fill and starts %}
        value = low{{ inner }} < 0 ? ({{ floats }})({{ fill }}) : value;
  {% endif %}
        value = $finish({{ arguments }}, value, {{ coordinates | join(", ") }});
        {{ output.store("value", *coordinates) }};
{% endcall %}
}
