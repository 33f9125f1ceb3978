"""Activations that were written out as arithmetic: x times a gate that is a function of x."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.polynomial import Polynomial

from pipeline.formats.onnx.building import affine, is_scaling
from pipeline.formats.onnx.draft import Layer, layer

Gates = dict[str, tuple[str, tuple[float, ...]]]
DEEPEST_POLYNOMIAL = 6
SLOPE = math.sqrt(2 / math.pi)
# The gate's function → the activation, and the coefficients of the polynomial in x that the function is given.
GATES: Gates = {"sigmoid": ("silu", (0, 1)), "hard_sigmoid": ("hard_swish", (0, 1))}
# The same, for gates of the form (1 + function) / 2.
CENTRED_GATES: Gates = {"erf": ("gelu", (0, math.sqrt(0.5))), "tanh": ("gelu_tanh", (0, SLOPE, 0, SLOPE * 0.044715))}


def hard_sigmoid(y: Layer, shared: set[Layer]) -> Layer | None:
    if y.kind == "relu6":
        height = 6
    elif y.kind == "clip" and y.params == {"min": 0, "max": 1}:
        height = 1
    else:
        return None
    x = y.source
    while x.kind == "affine":
        x = x.source
        if _is_polynomial(y.source, x, (height / 2, height / 6)):
            return affine(layer("hard_sigmoid", x), height)
    return None


def gated_activation(y: Layer, shared: set[Layer]) -> Layer | None:
    if y.kind != "mul":
        return None
    for factor, other in (y.inputs, y.inputs[::-1]):
        *_, (gate_scale, gate) = _unscaled(other)
        for scale, x in _unscaled(factor):
            if found := _activation(gate, x):
                return affine(layer(found[0], x), found[1] * scale * gate_scale)
    return None


def _unscaled(x: Layer) -> Iterator[tuple[float, Layer]]:
    """The ways to write x as a number times a layer."""
    scale = 1.0
    yield scale, x
    while is_scaling(x):
        scale, x = scale * x.params["scale"], x.source
        yield scale, x


def _activation(gate: Layer, x: Layer) -> tuple[str, float] | None:
    """The activation that x × gate is a multiple of, and the multiple."""
    if gate.kind == "tanh" and gate.source.kind == "softplus" and gate.source.source is x:
        return "mish", 1
    gates, multiple = GATES, 1
    if gate.kind == "affine" and gate.params["scale"] == gate.params["shift"]:
        gates, multiple, gate = CENTRED_GATES, 2 * gate.params["scale"], gate.source
    if gate.kind in gates and _is_polynomial(gate.source, x, gates[gate.kind][1]):
        return gates[gate.kind][0], multiple
    return None


def _is_polynomial(y: Layer, x: Layer, coefficients: Sequence[float]) -> bool:
    found = _polynomial(y, x, DEEPEST_POLYNOMIAL)
    # The tolerance is a few roundings of float32: a constant written with fewer digits makes another function.
    return found is not None and len(found) == len(coefficients) and np.allclose(found.coef, coefficients, 1e-6, 0)


def _polynomial(y: Layer, x: Layer, depth: int) -> Polynomial | None:
    if y is x:
        return Polynomial([0, 1])
    if depth == 0 or y.kind not in ("affine", "square", "add", "mul"):
        return None
    terms = [term for each in y.inputs if (term := _polynomial(each, x, depth - 1)) is not None]
    if len(terms) < len(y.inputs):
        return None
    if y.kind == "affine":
        return terms[0] * y.params["scale"] + y.params["shift"]
    return terms[0] + terms[1] if y.kind == "add" else terms[0] * terms[-1]
