{# Functions of a vector of floats. N stands for its width; only the functions that are called are defined.
   All of them keep a NaN. A CPU driver's own transcendental functions work lane by lane, so a CPU gets polynomials. #}

{% macro polynomial(x, coefficients, scale=1) %}
{% for coefficient in coefficients[:-1] %}{{ literal(scale * coefficient) }} + {{ x }} * ({% endfor %}{{ literal(scale * coefficients[-1]) }}{{ ")" * (coefficients | length - 1) }}
{%- endmacro %}

{% macro at_least(width, target) %}
INLINE floatN at_least_N(floatN x, floatN low) { return {{ each_lane("quick_larger", width, "low") if "ptx" in target.features else "x < low ? low : x" }}; }
{% endmacro %}

{% macro clip(width, target) %}
INLINE floatN clip_N(floatN x, floatN low, floatN high) {
    x = at_least_N(x, low);
    return {{ each_lane("quick_smaller", width, "high") if "ptx" in target.features else "x > high ? high : x" }};
}
{% endmacro %}

{% macro larger(width, target) %}
INLINE floatN larger_N(floatN x, floatN y) { return {{ each_lane("quick_larger", width, "y") if "ptx" in target.features else "x != x ? x : x > y ? x : y" }}; }
{% endmacro %}

{% macro magnitude(width, target) %}
INLINE floatN magnitude_N(floatN x) { return as_floatN(as_uintN(x) & 0x7fffffffu); }
{% endmacro %}

{% macro blend(width, target) %}
INLINE floatN blend_N(floatN x, floatN y, floatN share) { return x * (1.0f - share) + y * share; }
{% endmacro %}

{% macro pick(width, target) %}
INLINE floatN pick_N(floatN x, intN places) {
{% if "avx2" in target.features and width >= 8 %}
    __asm__("vpermps %1, %2, %0" : "=v"(x) : "v"(x), "v"(as_floatN(places)));
    return x;
{% else %}
    places &= {{ width - 1 }};
    return (floatN)({% for i in range(width) %}x[{{ lane("places", i, width) }}]{{ ", " if not loop.last }}{% endfor %});
{% endif %}
}
{% endmacro %}

{% macro across_sum(width, target) %}
INLINE float across_sum_N(floatN x) { return {{ "across_sum_%d" % (width // 2) if width > 2 }}(x.lo + x.hi); }
{% endmacro %}

{% macro across_or(width, target) %}
INLINE uint across_or_N(uintN x) { return {{ "across_or_%d" % (width // 2) if width > 2 }}(x.lo | x.hi); }
{% endmacro %}

{% macro across_max(width, target) %}
INLINE float across_max_N(floatN x) { return {{ "across_max_%d" % (width // 2) if width > 2 }}(larger_{{ width // 2 }}(x.lo, x.hi)); }
{% endmacro %}

{# 1 / x for an x of at least 1. #}
{% macro inverse(width, target) %}
INLINE floatN inverse_N(floatN x) {
{% if "ptx" in target.features %}
    return {{ each_lane("quick_inverse", width) }};
{% else %}
    return 1.0f / x;
{% endif %}
}
{% endmacro %}

{% macro each_lane(function, width, other="") %}
(floatN)({% for i in range(width) %}{{ function }}({{ lane("x", i, width) }}{{ ", " + lane(other, i, width) if other }}){{ ", " if not loop.last }}{% endfor %})
{%- endmacro %}

{% macro exp(width, target) %}
INLINE floatN exp_N(floatN x) {
{% if "avx512" in target.features and width == 16 %}
    // Two to the fraction, by a minimax fit, scaled by two to the whole part.
    floatN power = x * M_LOG2E_F, fraction;
    __asm__("vreduceps %2, %1, %0" : "=v"(fraction) : "v"(power), "i"(9));
    const floatN series = {{ polynomial("fraction", [1, 0.693151312, 0.240164448, 0.0557999205, 0.00901702121, 0.00186713402]) }};
    __asm__("vscalefps %2, %1, %0" : "=v"(x) : "v"(series), "v"(power < -126.0f ? (floatN)(-INFINITY) : power));  // subnormals are slow
    return x;
{% elif target.is_cpu %}
    // x = n log 2 + r. Adding 1.5 × 2²³ rounds to a whole number, and leaves it in the low bits.
    const floatN limited = clip_N(x, -86.5f, 89.0f), shifted = limited * 1.44269504f + 12582912.0f;
    const floatN n = shifted - 12582912.0f, r = n * 2.12194440e-4f + (n * -0.693359375f + limited);
    // Twice the series times half the power, so that 2¹²⁸ is never formed.
    const floatN twice = {{ polynomial("r", [2, 2, 1, 2 / 6, 2 / 24, 2 / 120, 2 / 720]) }};
    return x < -86.5f ? (floatN)(0.0f) : twice * as_floatN((as_uintN(shifted) + 126u) << 23);
{% elif "ptx" in target.features %}
    return {{ each_lane("quick_exp", width) }};
{% else %}
    return exp(x);
{% endif %}
}
{% endmacro %}

{% macro expm1(width, target) %}
INLINE floatN expm1_N(floatN x) {
    return x * x < 0.0625f ? x * ({{ polynomial("x", [1, 1 / 2, 1 / 6, 1 / 24, 1 / 120, 1 / 720]) }}) : exp_N(x) - 1.0f;
}
{% endmacro %}

{% macro log(width, target) %}
INLINE floatN log_N(floatN x) {
{% if target.is_cpu %}
    // x = m 2ⁿ with m within √2 of 1, and log m = 2 atanh s. A subnormal x is first made normal.
    const uintN bits = as_uintN(x < FLT_MIN ? x * 0x1p23f : x) + (0x3f800000u - 0x3f3504f3u);
    const floatN n = as_floatN(bits >> 23 | 0x4b000000u) - (x < FLT_MIN ? (floatN)(0x1p23f + 150) : (floatN)(0x1p23f + 127));
    const floatN m = as_floatN((bits & 0x7fffffu) + 0x3f3504f3u), s = (m - 1.0f) / (m + 1.0f), square = s * s;
    const floatN y = n * 0.693147181f + s * ({{ polynomial("square", [2, 2 / 3, 2 / 5, 2 / 7, 2 / 9]) }});
    return x > 0.0f ? (x < INFINITY ? y : x) : x == 0.0f ? (floatN)(-INFINITY) : (floatN)(NAN);
{% else %}
    return log(x);
{% endif %}
}
{% endmacro %}

{% macro power(width, target) %}
INLINE floatN power_N(floatN x, floatN y) {
{% if target.is_cpu %}
    // Adding and taking away 2²³ rounds a size below it to a whole number; every larger one is whole.
    const floatN size = magnitude_N(y), half_size = 0.5f * size, positive = exp_N(y * log_N(magnitude_N(x)));
    const floatN for_negative = size < 0x1p23f && size + 0x1p23f - 0x1p23f != size ? (floatN)(NAN)
        : half_size < 0x1p23f && half_size + 0x1p23f - 0x1p23f != half_size ? -positive : positive;
    const floatN result = y == 0.0f || x == 1.0f ? (floatN)(1.0f) : x < 0.0f ? for_negative : positive;
{% else %}
    const floatN result = pow(x, y);
{% endif %}
    return x != x || y != y ? x + y : result;
}
{% endmacro %}

{% macro sigmoid(width, target) %}
INLINE floatN sigmoid_N(floatN x) {
{% if target.is_cpu and "avx512" not in target.features %}
    // exp(−x) = 2ⁿ 2ᶠ, and 2ᶠ = above / below within 5e-7, so that one division serves twice. The low bits of
    // `shifted` hold n + 127. At n = 127 the divisor overflows, and the result is 0.
    const floatN limited = clip_N(x, -88.0f, 80.0f), shifted = limited * -M_LOG2E_F + {{ literal(1.5 * 2**23 + 127) }};
    const floatN f = limited * -M_LOG2E_F + ({{ literal(1.5 * 2**23 + 127) }} - shifted), even = f * f + 25.0391067f;
    const floatN above = f * 8.67783884f + even, below = f * -8.67783884f + even;
    return below / (above * as_floatN(as_uintN(shifted) << 23) + below);
{% else %}
    return inverse_N(1.0f + exp_N(-x));
{% endif %}
}
{% endmacro %}

{% macro tanh(width, target) %}
INLINE floatN tanh_N(floatN x) {
    const floatN square = x * x;
    return square < 0.04f ? x * ({{ polynomial("square", [1, -1 / 3, 2 / 15, -17 / 315]) }}) : 2.0f * sigmoid_N(2.0f * x) - 1.0f;
}
{% endmacro %}

{# The normal distribution's mass beyond |x|: a least-squares fit, with a relative error of 7e-7. #}
{% macro normal_tail(width, target) %}
INLINE floatN normal_tail_N(floatN x) {
    const floatN t = inverse_N(1.0f + 0.265f * magnitude_N(x));
    return exp_N(-0.5f * x * x) * t * ({{ polynomial("t", [0.105599242, 0.107845128, 0.0829017092, 0.142612945, -0.0665314494, 0.195393224, -0.0678211241]) }});
}
{% endmacro %}

{% macro gelu(width, target) %}
INLINE floatN gelu_N(floatN x) {
{% if target.is_cpu %}
    // With no exponential: the tail's 32nd root is close to one over a polynomial. The result is within 8e-7.
    const floatN size = magnitude_N(x);
    floatN power = {{ polynomial("size", [1.02189720, 2.54781656e-2, 1.04870340e-2, 1.41652382e-3, -7.98355177e-5, 2.00098239e-5]) }};
    #pragma unroll
    for (int i = 0; i < 5; i++) power *= power;
    return at_least_N(x, 0.0f) - (size > 16.0f ? (floatN)(16.0f) : size) / power;  // not ∞ / ∞
{% else %}
    const floatN tail = normal_tail_N(x);
    return x * (x < 0.0f ? tail : 1.0f - tail);
{% endif %}
}
{% endmacro %}

{% macro silu(width, target) %}
INLINE floatN silu_N(floatN x) { return {{ "x / (1.0f + exp_N(-x))" if "avx512" in target.features else "x * sigmoid_N(x)" }}; }
{% endmacro %}

{# The rough forms are for results that a GPU stores in 16 bits. NVIDIA has one instruction for tanh, and two for sigmoid. #}
{% macro times_sigmoid(factors, width, target) %}
{% if "ptx" in target.features %}
    const floatN half_x = 0.5f * x;
    x *= {{ polynomial("square", factors, 0.5) }};
    return half_x * {{ each_lane("quick_tanh", width) }} + half_x;
{% else %}
    return x * sigmoid_N(x * ({{ polynomial("square", factors) }}));
{% endif %}
{% endmacro %}

{% macro rough_silu(width, target) %}
INLINE floatN rough_silu_N(floatN x) {
{{ times_sigmoid([1], width, target) -}}
}
{% endmacro %}

{# A fit of the normal distribution's logit, within 1.4e-4 of gelu. #}
{% macro rough_gelu(width, target) %}
INLINE floatN rough_gelu_N(floatN x) {
    const floatN square = x * x;
{{ times_sigmoid([1.5946293, 0.075001617, -0.000919589689, 7.58157685e-06], width, target) -}}
}
{% endmacro %}

{% macro erf(width, target) %}
INLINE floatN erf_N(floatN x) {
    const floatN square = x * x, size = 1.0f - 2.0f * normal_tail_N(x * M_SQRT2_F);
    return square < 0.09f ? M_2_SQRTPI_F * x * ({{ polynomial("square", [1, -1 / 3, 1 / 10, -1 / 42]) }}) : x < 0.0f ? -size : size;
}
{% endmacro %}

{% macro softplus(width, target) %}
INLINE floatN softplus_N(floatN x) {
    const floatN e = exp_N(x < 0.0f ? x : -x);
    return at_least_N(x, 0.0f) + (e < 0.03f ? e * ({{ polynomial("e", [1, -1 / 2, 1 / 3, -1 / 4]) }}) : log_N(1.0f + e));
}
{% endmacro %}

{% macro mish(width, target) %}
INLINE floatN mish_N(floatN x) {
    const floatN e = exp_N(x > 20.0f ? (floatN)(20.0f) : x), grown = e * (e + 2.0f);
    return x * (grown * inverse_N(grown + 2.0f));
}
{% endmacro %}

{# Adds the dot product of a pair of bf16 values with each lane's pair. #}
{% macro dot_bf16(width, target) %}
INLINE floatN dot_bf16_N(uint pair, floatN pairs, floatN sums) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"((floatN)(as_float(pair))), "v"(pairs));
    return sums;
}
{% endmacro %}
