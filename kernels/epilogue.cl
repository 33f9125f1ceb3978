{# Defines $finish: the epilogue's steps, on the vector of results at the given coordinates of the output.
   A kernel that wants the loads to start early calls its two halves, $operands and $apply. #}
{% set floats = vector("float", epilogue.output.width) %}
{% set place %}{% for name in epilogue.output.vectors.coordinates %}, int {{ name }}{% endfor %}{% endset %}
typedef struct {
{% for name, operand in epilogue.tensors.items() %}
    {{ vector(operand.scalar, operand.width) }} {{ name }};
{% else %}
    char none;
{% endfor %}
} $Operands;

INLINE $Operands $operands({{ parameters }}{{ place }}) {
    const $Operands read = { {% for operand in epilogue.tensors.values() %}{{ operand.read(*operand.vectors.coordinates) }}, {% else %}0 {% endfor %}};
    return read;
}

INLINE {{ floats }} $apply({{ floats }} value, $Operands read) {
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

INLINE {{ floats }} $finish({{ parameters }}, {{ floats }} value{{ place }}) {
    return $apply(value, $operands({{ arguments }}, {{ epilogue.output.vectors.coordinates | join(", ") }}));
}
