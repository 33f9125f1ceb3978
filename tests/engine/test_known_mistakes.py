"""Mistakes that users of other engines have met, each cut down to a few numbers whose result is known."""

import math
from dataclasses import dataclass, field

import numpy as np
import pytest

from tests.engine.harness import Network, description

NAN = math.nan


@dataclass
class Case:
    x: list  # channels, each one row of values
    layers: list
    expected: dict  # by layer
    weights: dict = field(default_factory=dict)
    layout: str = "nchw"


def layer(kind, name, source="previous", **params):
    return {kind: {"name": name, "from": source, **params}}


def conv(name="conv", source="previous", **params):
    return layer("conv", name, source, **{"out": 1, "kernel": 1, "bias": False} | params)


def norm(name="norm", source="previous", eps=0):
    return layer("batch_norm", name, source, eps=eps)


def statistics(name="norm", gamma=1, beta=0, variance=1):
    values = {"weight": gamma, "bias": beta, "running_var": variance, "running_mean": 0}
    return {f"{name}.{role}": np.broadcast_to(value, np.shape(gamma)) for role, value in values.items()}


SKIP = layer("affine", "skip", shift=2)
RELU = layer("relu", "relu")
POOL = {"kernel": [1, 2], "stride": 1}
SUM_OF_THREE = {"kernel": [1, 3], "stride": [1, 2]}
CASES = {
    "second_reader": Case(
        [[1]],
        [conv(), norm(), layer("relu", "relu", "conv")],
        {"norm": [6], "relu": [2]},
        {"conv.weight": 2} | statistics(gamma=3),
    ),
    "shared_weights": Case(
        [[1]],
        [conv(), norm(), conv("again", "input", weights="conv"), norm("other")],
        {"norm": [6], "other": [10]},
        {"conv.weight": 2} | statistics(gamma=3) | statistics("other", gamma=5),
    ),
    "scaled_bias": Case(
        [[1]], [conv(bias=True), norm()], {"norm": [9]}, {"conv.weight": 2, "conv.bias": 1} | statistics(gamma=3)
    ),
    "own_eps": Case([[1]], [conv(), norm(eps=0.01)], {"norm": [10]}, {"conv.weight": 1} | statistics(variance=0)),
    "norm_after_relu": Case([[1]], [conv(), RELU, norm()], {"norm": [1]}, {"conv.weight": -2} | statistics(beta=1)),
    "add_then_relu": Case(
        [[1]],
        [SKIP, conv(source="input"), layer("add", "add", ["conv", "skip"]), RELU],
        {"relu": [1]},
        {"conv.weight": -2},
    ),
    "relu_then_add": Case(
        [[1]],
        [SKIP, conv(source="input"), RELU, layer("add", "add", ["relu", "skip"])],
        {"add": [3]},
        {"conv.weight": -2},
    ),
    "transposed_fold": Case(
        [[1], [1]],
        [layer("conv_transpose", "conv", out=2, kernel=1, bias=False), norm()],
        {"norm": [4, 60]},
        {"conv.weight": [[1, 2], [3, 4]]} | statistics(gamma=[1, 10]),
    ),
    "pool_with_own_pad": Case([[-3, -1]], [layer("max_pool", "pool", **POOL, pad=[0, 1])], {"pool": [-3, -1, -1]}),
    "pool_after_zeros": Case(
        [[-3, -1]], [layer("pad", "pad", pad=[0, 1]), layer("max_pool", "pool", **POOL)], {"pool": [0, -1, 0]}
    ),
    "flatten_order": Case(
        [[1, 2], [3, 4]],
        ["flatten", layer("dense", "dense", out=1, bias=False)],
        {"dense": [2]},
        {"dense.weight": [0, 1, 0, 0]},
        layout="nhwc",
    ),
    "ceil_average": Case([[2, 4, 6]], [layer("avg_pool", "pool", kernel=[1, 2], ceil=True)], {"pool": [3, 6]}),
    "same": Case([[1, 2, 3, 4]], [conv(**SUM_OF_THREE, pad="same")], {"conv": [6, 7]}, {"conv.weight": [1, 1, 1]}),
    "same_lower": Case(
        [[1, 2, 3, 4]], [conv(**SUM_OF_THREE, pad="same_lower")], {"conv": [3, 9]}, {"conv.weight": [1, 1, 1]}
    ),
    "multiplier": Case(
        [[1], [10]],
        [layer("depthwise_conv", "conv", kernel=1, multiplier=2, bias=False)],
        {"conv": [1, 2, 30, 40]},
        {"conv.weight": [1, 2, 3, 4]},
    ),
    "half_pixel": Case(
        [[0, 10, 20, 30]], [layer("resize", "resize", scale=[1, 0.6], mode="linear")], {"resize": [10 / 3, 20]}
    ),
    "large_variance": Case([[1000]], [norm()], {"norm": [1]}, statistics(variance=1e6)),
    "large_folded_variance": Case(
        [[1000]], [conv(), norm()], {"norm": [1]}, {"conv.weight": 1} | statistics(variance=1e6)
    ),
    "long_average": Case(
        [[1] * 2500],
        [
            {"reshape": {"shape": [1, 1, 50, 50]}},
            layer("global_avg_pool", "all"),
            layer("avg_pool", "pool", "0", kernel=50),
        ],
        {"all": [1], "pool": [1]},
    ),
    "large_average": Case(
        [[30000] * 4],
        [layer("global_avg_pool", "all"), layer("avg_pool", "pool", "input", kernel=[1, 4])],
        {"all": [30000], "pool": [30000]},
    ),
    "large_softmax": Case([[1000], [1000]], [layer("softmax", "softmax", axis=1)], {"softmax": [0.5, 0.5]}),
    "large_tanh": Case([[100]], [layer("tanh", "tanh")], {"tanh": [1]}),
    "nan_alone": Case([[NAN, -1, 2]], [RELU], {"relu": [NAN, 0, 2]}),
    "nan_fused": Case([[NAN, -1, 2]], [conv(method="direct"), RELU], {"relu": [NAN, 0, 2]}, {"conv.weight": 1}),
    "whole_slope": Case([[-2]], [layer("leaky_relu", "relu", slope=1)], {"relu": [-2]}),
    "tiny_slope": Case([[-2]], [layer("leaky_relu", "relu", slope=1e-7)], {"relu": [-2e-7]}),
    "not_in_place": Case([[1, -2]], [layer("negate", "t"), RELU, layer("add", "add", ["relu", "t"])], {"add": [-1, 4]}),
    "spare_lanes": Case([[1], [2], [3]], ["abs", conv()], {"conv": [6]}, {"conv.weight": [1, 1, 1]}),
}
# The relative error of three roundings, and the absolute one of f16's smallest step.
TOLERANCES = {"f32": (1e-6, 0), "f16": (3 * 2**-11, 2**-24), "bf16": (3 * 2**-8, 0)}
# Every layout meets every type and both fusion settings, and every method meets every type.
SETTINGS = [
    ("auto", "f32", "auto", True),
    ("auto", "f16", "winograd", False),
    ("auto", "bf16", "im2col", True),
    ("nchw", "f32", "im2col", False),
    ("nchw", "f16", "direct", True),
    ("nchw", "bf16", "winograd", True),
    ("nhwc", "f32", "winograd", True),
    ("nhwc", "f16", "im2col", True),
    ("nhwc", "bf16", "direct", False),
    ("blocked", "f32", "direct", False),
    ("blocked", "f16", "auto", True),
    ("blocked", "bf16", "auto", False),
]


def by_method(name, case, method):
    """The case's layers and weights. For Winograd, a 1×1 kernel becomes the centre of a 3×3 one."""
    layers, weights = [], {f"{name}.{tensor}": values for tensor, values in case.weights.items()}
    for each in case.layers:
        params = each.get("conv") if isinstance(each, dict) else None
        if params and "method" not in params and (method != "winograd" or params["kernel"] == 1):
            each = {"conv": params | {"method": method} | ({"kernel": 3, "pad": 1} if method == "winograd" else {})}
            if method == "winograd":
                centres = np.reshape(case.weights["conv.weight"], (-1, 1, 1))
                weights[f"{name}.conv.weight"] = np.pad(centres, [(0, 0), (1, 1), (1, 1)])
        layers.append(each)
    return layers, weights


def all_cases(method, **options):
    """One network, with a block for each case."""
    ports, arrays, blocks, uses, weights = {}, {}, {}, [], {}
    for name, case in CASES.items():
        x = np.array(case.x)[None, :, None]
        x = arrays[f"{name}_x"] = np.moveaxis(x, 1, -1) if case.layout == "nhwc" else x
        ports[f"{name}_x"] = {"shape": list(x.shape), "layout": case.layout}
        layers, tensors = by_method(name, case, method)
        blocks[name.capitalize()] = {"layers": layers}
        uses.append(layer(name.capitalize(), name, f"{name}_x"))
        weights |= tensors
    outputs = {f"{name}_{each}": f"{name}.{each}" for name, case in CASES.items() for each in case.expected}
    return Network(description(ports, uses, **options) | {"blocks": blocks, "outputs": outputs}, weights, arrays)


def wrong(results, dtype):
    relative, absolute = TOLERANCES[dtype]
    return {
        name: results[f"{name}_{each}"].ravel()
        for name, case in CASES.items()
        for each, expected in case.expected.items()
        if not np.allclose(results[f"{name}_{each}"].ravel(), expected, relative, absolute, equal_nan=True)
    }


def test_the_reference_makes_none_of_them():
    assert wrong(all_cases("auto").expected, "f32") == {}


@pytest.mark.parametrize(("layout", "dtype", "method", "fuse"), SETTINGS)
def test_the_kernels_make_none_of_them(layout, dtype, method, fuse):
    network = all_cases(method, layout=layout, dtype=dtype, fuse=fuse)
    assert wrong(network.run(), dtype) == {}
