"""How far a result may be from the float64 reference. Everything here is worked out from the reference alone.

The reference is run again several times, with every operand, weight and result moved at random by up to four times
what rounding to its layer's type could move it. The furthest that a value strays is its `spread`.
"""

import numpy as np

from pipeline.graph.reference import evaluate, relative_error
from pipeline.layers import KINDS

PROMISE = 1e-4
TRIALS = 12
MARGIN = 4
# For each type: the relative error of one rounding, the absolute error near zero, and the largest value.
ROUNDING = {"f32": (2**-23, 1e-36, 1e36), "f16": (2**-11, 2**-25, 65504), "bf16": (2**-8, 1e-36, 1e36)}
# A value that strays further than this says too little about the kernels to be compared.
WORST_SPREAD = {"f32": PROMISE, "f16": 0.02, "bf16": 0.12}
_SUMS = ("conv", "depthwise_conv", "conv_transpose", "dense", "matmul")


def tolerances(graph, weights, inputs):
    """For each value of the graph, the largest relative error that is right, or None if it is ill-conditioned."""
    exact, rng = evaluate(graph, weights, inputs), np.random.default_rng(0)
    spreads = dict.fromkeys(exact, 0.0)
    with np.errstate(all="ignore"):
        for _ in range(TRIALS):
            for name, value in _disturbed(graph, weights, exact, rng).items():
                spreads[name] = np.maximum(spreads[name], relative_error(value, exact[name]))

    coarsest, bounds = {}, {port.value: 0.0 for port in graph.inputs}
    for node in graph.nodes:
        dtypes = [node.options.dtype, *(coarsest.get(name, "f32") for name in node.inputs)]
        dtype = coarsest[node.name] = max(dtypes, key=WORST_SPREAD.get)
        sound = spreads[node.name] <= WORST_SPREAD[dtype] and np.isfinite(exact[node.name]).all()
        bounds[node.name] = max(PROMISE, float(spreads[node.name])) if sound else None
    return bounds


def _disturbed(graph, weights, exact, rng):
    values = {port.value: exact[port.value] for port in graph.inputs}
    for node in graph.nodes:
        dtype = node.options.dtype
        operands = [_rounded(values[name], dtype, rng) for name in node.inputs]
        tensors = {role: _rounded(weights[name], dtype, rng) for role, name in node.tensors.items()}
        result = KINDS[node.kind].reference(node.params, operands, tensors)
        if node.kind in _SUMS:  # a float32 sum errs by a share of its terms, however small it comes out
            result = result + 2**-20 * np.sqrt(np.square(result).mean()) * rng.uniform(-1, 1, result.shape)
        values[node.name] = _rounded(result, "f32" if node.kind in ("argmax", "argmin") else dtype, rng)
    return values


def _rounded(array, dtype, rng):
    """Equal values round the same way, so that their errors add up; only the last bits of float32 differ."""
    array = np.ascontiguousarray(array, np.float64)
    relative, absolute, largest = ROUNDING[dtype]
    bits = array.view(np.uint64)
    hashed = (bits ^ bits >> np.uint64(31)) * (rng.integers(2**64, dtype=np.uint64) | np.uint64(1))
    error = hashed.view(np.int64) / 2**63 * np.maximum(relative * np.abs(array), absolute * (array != 0))
    error += array * 2**-24 * rng.uniform(-1, 1, array.shape)
    return np.where(np.abs(array) > largest / 2, np.nan, array + MARGIN * error)
