{# Reads or writes one vector of a tensor's stored values. `v` is the accessor's Vectors. #}
{% set type = vector(scalar, v.width) %}
{% set coordinates %}{% for name in v.coordinates %}, int {{ name }}{% endfor %}{% endset %}
{% set whole = "ALIGNED" if v.aligned else "LOOSE" %}
{% macro element(lane) %}{% if v.contiguous %}at[{{ lane }}]{% else %}tensor[{{ v.index(lane) }}]{% endif %}{% endmacro %}
{% macro gather(count) %}
({{ type }})({% for i in range(v.width) %}{{ element(i) if i < count else "(%s)0" % scalar }}{{ ", " if not loop.last }}{% endfor %})
{%- endmacro %}
{% macro scatter(count) %}
{% for i in range(count) %}{{ element(i) }} = {{ lane("bits", i, v.width) }}; {% endfor %}
{% endmacro %}
{% if verb == "read" %}
INLINE {{ type }} {{ name }}({{ qualifiers }} {{ scalar }} *tensor{{ coordinates }}) {
{% else %}
INLINE void {{ name }}({{ qualifiers }} {{ scalar }} *tensor{{ coordinates }}, {{ type }} bits) {
{% endif %}
    {{ qualifiers }} {{ scalar }} *at = tensor + ({{ v.index() }});
{% if verb == "read" %}
  {% if v.tail %}
    if (i{{ v.along }} == {{ last }}) return {{ gather(v.tail) }};
  {% endif %}
  {% if v.width == 1 or v.repeated %}
    return ({{ type }})(*at);
  {% elif v.contiguous %}
    return READ_{{ whole }}({{ qualifiers }}, {{ scalar }}, {{ v.width }}, at);
  {% else %}
    return {{ gather(v.width) }};
  {% endif %}
{% else %}
  {% if v.tail %}
    if (i{{ v.along }} == {{ last }}) { {{ scatter(v.tail) }}return; }
  {% endif %}
  {% if v.width > 1 and v.contiguous %}
    WRITE_{{ whole }}({{ qualifiers }}, {{ scalar }}, {{ v.width }}, at, bits);
  {% else %}
    {{ scatter(v.width) }}
  {% endif %}
{% endif %}
}
