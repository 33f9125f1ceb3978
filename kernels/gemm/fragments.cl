{# How NVIDIA's cores read the rows of the left operand. A lane takes 16 bytes of a row's depth at a time, and the
   weights are packed to match. #}
{% include "gemm/loader.cl" %}
{% include "gemm/results.cl" %}

// The run and the place in it of a depth, given as a multiple of {{ span }} and a lane's own rest. Where runs are whole
// multiples too, all lanes are in one run, and much of the arithmetic is done once, or by the compiler.
INLINE uint2 $split(uint depth, uint rest) {
{% if padded_run % span == 0 %}
    return (uint2)(depth / {{ padded_run }}, depth % {{ padded_run }} + rest);
{% else %}
    return (uint2)((depth + rest) / {{ padded_run }}, (depth + rest) % {{ padded_run }});
{% endif %}
}

// A lane's 16 bytes of a row, in the type that is multiplied.
INLINE uint4 $fragment({{ parameters }}, int group, $Row place, uint2 at) {
{% if gate and gate.dtype == x.dtype == type %}
    const ushort8 bits = $fetch_bits({{ arguments }}, group, place, at.x, at.y);
    return as_uint4(times_{{ type }}_8(bits, at.x > 0 ? (ushort8)(0) : {{ gate.read("group", "place.number", "at.y") }}));
{% elif converts %}
    const {{ vector("float", width) }} values = $fetch({{ arguments }}, group, place, at.x, at.y);
    return as_uint4({{ "values" if type == "tf32" else "narrow_%s_8(values)" % type }});
{% else %}
    return as_uint4($fetch_bits({{ arguments }}, group, place, at.x, at.y));
{% endif %}
}
{% if type == "tf32" %}
  {% for part in ("leading", "remainder") %}
INLINE uint4 ${{ part }}(uint4 a) { return (uint4)(tf32_{{ part }}(a.x), tf32_{{ part }}(a.y), tf32_{{ part }}(a.z), tf32_{{ part }}(a.w)); }
  {% endfor %}
{% endif %}
