{# Defines $finish: the epilogue's steps, on the vector of results at the given coordinates of the output. #}
{% set floats = vector("float", epilogue.output.width) %}
INLINE {{ floats }} $finish({{ parameters }}, {{ floats }} value
    {%- for name in epilogue.output.vectors.coordinates %}, int {{ name }}{% endfor %}) {
{% for operands, code in epilogue.steps %}
    {
  {% for name, operand in operands.items() %}
        const {{ floats }} {{ name }} = ({{ floats }})({{ operand }});
  {% endfor %}
        value = {{ code }};
    }
{% endfor %}
    return value;
}
