"""Functions of one or two values. One entry gives the layer, its reference, its own kernel and its fused form.

`code` is OpenCL C over `x`, `y` and the parameters, all of type `floatN`; a name ending in `_N` is a function of
`kernels/math.cl`. Comparisons are written so that a NaN stays a NaN, which `max` and `clamp` do not promise.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pipeline.layers.deferred import np
from pipeline.layers.kind import Array, Kind, Misfit, Params, Shape, Tensors, show
from pipeline.layers.parameters import Number, Parameter


@dataclass(frozen=True)
class Function(Kind):
    name: str
    summary: str
    code: str
    compute: Callable[..., Array]
    parameters: tuple[Parameter, ...] = ()

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        return self.compute(*inputs, **params)


class Binary(Function):
    """Two inputs of equal rank; axes of size 1 broadcast."""

    arity = (2, 2)

    def shape(self, params: Params, inputs: Sequence[Shape]) -> Shape:
        left, right = inputs
        if len(left) != len(right) or any(a != b and 1 not in (a, b) for a, b in zip(left, right, strict=True)):
            raise Misfit(f"{{0}} is {show(left)} but {{1}} is {show(right)}", "from")
        return tuple(map(max, left, right))


class Clip(Function):
    def resolve(self, params: Params, inputs: Sequence[Shape]) -> Params:
        low = -math.inf if params["min"] is None else params["min"]
        high = math.inf if params["max"] is None else params["max"]
        if params["min"] is None and params["max"] is None:
            raise Misfit("needs `min`, `max` or both", rule="missing-parameter")
        if low > high:
            raise Misfit(f"min, {low}, is above max, {high}", "min", rule="value")
        return {"min": low, "max": high}


def _number(name: str, default: float | None, help: str) -> Parameter:
    return Parameter(name, Number(), default, help)


def _sigmoid(x: Array) -> Array:
    return np.exp(-np.logaddexp(0, -x))


def _hard_sigmoid(x: Array) -> Array:
    return np.clip(x / 6 + 0.5, 0, 1)


def _erf(x: Array) -> Array:
    return np.vectorize(math.erf, otypes=[float])(x)


KINDS = (
    Function("identity", "x.", "x", lambda x: x),
    Function("relu", "max(x, 0).", "at_least_N(x, 0.0f)", lambda x: np.maximum(x, 0)),
    Function("relu6", "x limited to 0 … 6.", "clip_N(x, 0.0f, 6.0f)", lambda x: np.clip(x, 0, 6)),
    Clip(
        "clip",
        "x limited to min … max.",
        "clip_N(x, min, max)",
        lambda x, min, max: np.clip(x, min, max),
        (
            _number("min", None, "The lower limit; none if left out."),
            _number("max", None, "The upper limit; none if left out."),
        ),
    ),
    Function(
        "leaky_relu",
        "x, times slope where it is negative.",
        "at_least_N(x, 0.0f) - slope * at_least_N(-x, 0.0f)",
        lambda x, slope: np.where(x < 0, x * slope, x),
        (_number("slope", 0.01, "The factor for negative values."),),
    ),
    Function(
        "elu",
        "x, or alpha × (exp(x) − 1) where it is negative.",
        "x < 0.0f ? alpha * expm1_N(x) : x",
        lambda x, alpha: np.where(x < 0, alpha * np.expm1(np.minimum(x, 0)), x),
        (_number("alpha", 1.0, "The factor for negative values."),),
    ),
    Function("sigmoid", "1 / (1 + exp(−x)).", "sigmoid_N(x)", _sigmoid),
    Function("tanh", "The hyperbolic tangent.", "tanh_N(x)", lambda x: np.tanh(x)),
    Function("silu", "x × sigmoid(x).", "silu_N(x)", lambda x: x * _sigmoid(x)),
    Function(
        "gelu",
        "x × Φ(x), the exact form.",
        "gelu_N(x)",
        lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2,
    ),
    Function(
        "gelu_tanh",
        "gelu in its tanh form.",
        "x * sigmoid_N(x * (1.5957691216f + 0.0713548163f * x * x))",
        lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    ),
    Function(
        "hard_sigmoid", "x / 6 + 0.5, limited to 0 … 1.", "clip_N(x * (1.0f / 6) + 0.5f, 0.0f, 1.0f)", _hard_sigmoid
    ),
    Function(
        "hard_swish",
        "x × hard_sigmoid(x).",
        "x * clip_N(x * (1.0f / 6) + 0.5f, 0.0f, 1.0f)",
        lambda x: x * _hard_sigmoid(x),
    ),
    Function("softplus", "log(1 + exp(x)).", "softplus_N(x)", lambda x: np.logaddexp(0, x)),
    Function("mish", "x × tanh(softplus(x)).", "mish_N(x)", lambda x: x * np.tanh(np.logaddexp(0, x))),
    Function(
        "affine",
        "x × scale + shift.",
        "x * scale + shift",
        lambda x, scale, shift: x * scale + shift,
        (_number("scale", 1.0, "The factor."), _number("shift", 0.0, "Added after scaling.")),
    ),
    Function("abs", "|x|.", "magnitude_N(x)", lambda x: np.abs(x)),
    Function("square", "x².", "x * x", lambda x: np.square(x)),
    Function("sqrt", "√x.", "sqrt(x)", lambda x: np.sqrt(x)),
    Function("exp", "e to the x.", "exp_N(x)", lambda x: np.exp(x)),
    Function("log", "The natural logarithm.", "log_N(x)", lambda x: np.log(x)),
    Function("erf", "The error function.", "erf_N(x)", _erf),
    Function("negate", "−x.", "-x", lambda x: np.negative(x)),
    Function("reciprocal", "1 / x.", "1.0f / x", lambda x: 1 / x),
    Binary("add", "x + y.", "x + y", lambda x, y: np.add(x, y)),
    Binary("sub", "x − y.", "x - y", lambda x, y: np.subtract(x, y)),
    Binary("mul", "x × y.", "x * y", lambda x, y: np.multiply(x, y)),
    Binary("div", "x / y.", "x / y", lambda x, y: np.divide(x, y)),
    Binary("maximum", "The larger of x and y.", "larger_N(x, y)", lambda x, y: np.maximum(x, y)),
    Binary("minimum", "The smaller of x and y.", "-larger_N(-x, -y)", lambda x, y: np.minimum(x, y)),
    Binary("pow", "x to the y.", "power_N(x, y)", lambda x, y: np.power(x, y)),
)
