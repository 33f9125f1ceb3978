{# Between stored bits and float. N stands for the vector's width; only the functions that are called are defined. #}

{% macro widen_pairs(name, width) %}
    const {{ vector("uint", width // 2) }} pairs = as_{{ vector("uint", width // 2) }}(bits);
    return (floatN)({% for i in range(width // 2) %}{{ name }}({{ lane("pairs", i, width // 2) }}){{ ", " if not loop.last }}{% endfor %});
{% endmacro %}

{% macro packed_pairs(name, width) %}
as_ushortN(({{ vector("uint", width // 2) }})(
    {%- for i in range(0, width, 2) %}{{ name }}({{ lane("x", i, width) }}, {{ lane("x", i + 1, width) }}){{ ", " if not loop.last }}{% endfor %}))
{%- endmacro %}

{# NVIDIA compares and multiplies 16-bit values two at a time. `type` is f16 or bf16. #}
{% macro on_pairs(name, other, width) %}
{% set words = vector("uint", width // 2) %}
as_ushortN(({{ words }})({% for i in range(width // 2) %}{{ name }}({{ lane("as_%s(bits)" % words, i, width // 2) }}, {{ lane("as_%s(%s)" % (words, other), i, width // 2) }}){{ ", " if not loop.last }}{% endfor %}))
{%- endmacro %}

{% macro larger_bits(type, width) %}
INLINE ushortN larger_{{ type }}_N(ushortN bits, ushortN other) { return {{ on_pairs("larger_pair_" + type, "other", width) }}; }
{% endmacro %}
{% macro larger_f16(width, target) %}{{ larger_bits("f16", width) }}{% endmacro %}
{% macro larger_bf16(width, target) %}{{ larger_bits("bf16", width) }}{% endmacro %}

{% macro times_bits(type, width) %}
INLINE ushortN times_{{ type }}_N(ushortN bits, ushortN other) { return {{ on_pairs("times_pair_" + type, "other", width) }}; }
{% endmacro %}
{% macro times_f16(width, target) %}{{ times_bits("f16", width) }}{% endmacro %}
{% macro times_bf16(width, target) %}{{ times_bits("bf16", width) }}{% endmacro %}

{# Narrows, and limits the result to 0 … ceiling. #}
{% macro limited(type, width) %}
INLINE ushortN limited_{{ type }}_N(floatN x, float ceiling) {
    const ushortN bits = {{ packed_pairs("pack_relu_" + type, width) }};
    const ushortN ceilings = as_ushortN(({{ vector("uint", width // 2) }})(pack_{{ type }}(ceiling, ceiling)));
    return ceiling == INFINITY ? bits : {{ on_pairs("smaller_pair_" + type, "ceilings", width) }};
}
{% endmacro %}
{% macro limited_f16(width, target) %}{{ limited("f16", width) }}{% endmacro %}
{% macro limited_bf16(width, target) %}{{ limited("bf16", width) }}{% endmacro %}

{% macro widen_u8(width, target) %}
INLINE floatN widen_u8_N(ucharN bits) { return convert_floatN(bits); }
{% endmacro %}

{% macro widen_f16(width, target) %}
INLINE floatN widen_f16_N(ushortN bits) {
{% if "ptx" in target.features and width > 1 %}
{{ widen_pairs("unpack_f16", width) }}
{% elif "f16c" in target.features and width >= 8 %}
    floatN x;
    __asm__("vcvtph2ps %1, %0" : "=v"(x) : "v"(bits));
    return x;
{% else %}
    return vload_halfN(0, (private const half *)&bits);
{% endif %}
}
{% endmacro %}

{% macro narrow_f16(width, target) %}
INLINE ushortN narrow_f16_N(floatN x) {
{% if "ptx" in target.features and width > 1 %}
    return {{ packed_pairs("pack_f16", width) }};
{% else %}
    ushortN bits;
  {% if "f16c" in target.features and width >= 8 %}
    __asm__("vcvtps2ph %2, %1, %0" : "=v"(bits) : "v"(x), "i"(0));
  {% else %}
    vstore_halfN_rte(x, 0, (private half *)&bits);
  {% endif %}
    return bits;
{% endif %}
}
{% endmacro %}

{% macro widen_bf16(width, target) %}
INLINE floatN widen_bf16_N(ushortN bits) {
{% if "ptx" in target.features and width > 1 %}
{{ widen_pairs("unpack_bf16", width) }}
{% else %}
    return as_floatN({{ convert("uint", "bits", width, target) }} << 16);
{% endif %}
}
{% endmacro %}

{% macro narrow_bf16(width, target) %}
INLINE ushortN narrow_bf16_N(floatN x) {
{% if "ptx" in target.features and width > 1 %}
    return {{ packed_pairs("pack_bf16", width) }};
{% elif "bf16_dot" in target.features and width >= 8 %}
    ushortN bits;
    __asm__("vcvtneps2bf16 %1, %0" : "=v"(bits) : "v"(x));
    return bits;
{% else %}
    // To nearest, ties to even. The carry could turn a NaN into a number, so a NaN is set apart.
    const uintN bits = as_uintN(x), rounded = (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
    return {{ convert("ushort", "x != x ? (uintN)(0x7fc0u) : rounded", width, target) }};
{% endif %}
}
{% endmacro %}

{% macro convert(scalar, value, width, target) %}
{% if "clang" in target.features and width > 1 %}__builtin_convertvector({{ value }}, {{ scalar }}N){% else %}convert_{{ scalar }}N({{ value }}){% endif %}
{% endmacro %}
