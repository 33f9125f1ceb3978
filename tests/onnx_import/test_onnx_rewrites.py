"""Spelt-out forms become single layers, near misses do not, and both still match ONNX Runtime."""

import math
import random

import numpy as np
import pytest
from onnx_support import EVERYTHING, Builder, by_device, by_reference, imported, kinds

LAST, FIRST = [0, 2, 3, 1], [0, 3, 1, 2]


def conv(g, x):
    return g.Conv(x, g.weights(4, 4, 1, 1))


def erf_gate(g, x, divisor=2**0.5):
    return g.Add(g.Erf(g.Div(x, divisor)), 1.0)


def tanh_gate(g, x, cubic=0.044715):
    return g.Add(1.0, g.Tanh(g.Mul(math.sqrt(2 / math.pi), g.Add(x, g.Mul(cubic, g.Pow(x, 3.0))))))


def layer_norm(g, x, axes=(-1,), variance_axes=None):
    mean = g.ReduceMean(x, axes)
    variance = g.ReduceMean(g.Pow(g.Sub(x, mean), 2.0), variance_axes or axes)
    return g.Div(g.Sub(x, mean), g.Sqrt(g.Add(variance, 1e-3)))


def layer_norm_by_moments(g, x):
    mean = g.ReduceMean(x, [1])
    variance = g.Sub(g.ReduceMean(g.Mul(x, x), [1]), g.Mul(mean, mean))
    return g.Mul(g.Reciprocal(g.Sqrt(g.Add(variance, 0.1))), g.Sub(x, mean))


def group_norm(g, x):
    y = g.InstanceNormalization(g.Reshape(x, [0, 2, -1]), np.ones(2), np.zeros(2))
    return g.Add(g.Mul(g.Reshape(y, g.Shape(x)), g.weights(4, 1, 1)), g.weights(4, 1, 1))


def shuffle(g, x, split, order, joined):
    return g.Reshape(g.Transpose(g.Reshape(x, [-1, *split]), perm=order), [-1, *joined])


def convnext_block(g, x):
    y = g.LayerNormalization(g.Transpose(conv(g, x), perm=LAST), g.weights(4), g.weights(4))
    y = g.Relu(g.Add(g.MatMul(y, g.weights(4, 8)), g.weights(8)))
    return g.Add(g.Transpose(g.Mul(g.MatMul(y, g.weights(8, 4)), g.weights(4)), perm=FIRST), x)


def read_twice(g, x):
    y = conv(g, x)
    return g.Mul(g.Add(y, g.weights(4, 1, 1)), y)


def standardised_conv(g, x):
    statistics = [np.ones(4), np.zeros(4), np.zeros(4), np.ones(4)]
    weight, _, _ = g.BatchNormalization(g.weights(1, 4, 4), *statistics, training_mode=1, results=3)
    return g.Conv(x, g.Reshape(g.Tanh(weight), [4, 4, 1, 1]))


def batch_norm_then_scale(g, x):
    y = g.BatchNormalization(x, g.weights(4), g.weights(4), g.weights(4), np.full(4, 2.0))
    return g.Add(g.Mul(y, g.weights(4, 1, 1)), g.weights(4, 1, 1))


# Each takes a [batch, 4, 6, 4] input.
FORMS = {
    "gelu": lambda g, x: g.Mul(g.Mul(x, erf_gate(g, x)), 0.5),
    "gelu ": lambda g, x: g.Mul(g.Mul(x, 0.5), erf_gate(g, x)),
    "gelu  ": lambda g, x: g.Mul(g.Mul(0.5, erf_gate(g, x)), x),
    "gelu_tanh": lambda g, x: g.Mul(g.Mul(0.5, x), tanh_gate(g, x)),
    "silu": lambda g, x: g.Mul(g.Sigmoid(x), x),
    "affine silu": lambda g, x: g.Mul(g.Sigmoid(y := g.Mul(x, 3.0)), y),
    "mish": lambda g, x: g.Mul(x, g.Tanh(g.Softplus(x))),
    "hard_swish": lambda g, x: g.Mul(x, g.HardSigmoid(x, alpha=1 / 6)),
    "hard_swish ": lambda g, x: g.Div(g.Mul(x, g.Clip(g.Add(x, 3.0), 0.0, 6.0)), 6.0),
    "hard_sigmoid": lambda g, x: g.Div(g.Clip(g.Add(x, 3.0), 0.0, 6.0), 6.0),
    "layer_norm": lambda g, x: g.Add(g.Mul(layer_norm(g, x), g.weights(4)), g.weights(4)),
    "layer_norm ": lambda g, x: g.Mul(g.weights(6, 4), layer_norm(g, x, [2, 3])),
    "layer_norm  ": layer_norm_by_moments,
    "group_norm": group_norm,
    "l2_norm": lambda g, x: g.Div(x, g.Expand(g.Clip(g.ReduceL2(x, [1]), 1e-12), g.Shape(x))),
    "reshape l2_norm": lambda g, x: g.Div(
        y := g.Reshape(x, [0, 4, 24]), g.Expand(g.Clip(g.ReduceL2(y, [2]), 1e-12), g.Shape(y))
    ),
    "channel_shuffle": lambda g, x: shuffle(g, x, [2, 2, 6, 4], [0, 2, 1, 3, 4], [4, 6, 4]),
    "channel_shuffle ": lambda g, x: shuffle(g, x, [2, 2, 24], [0, 2, 1, 3], [4, 6, 4]),
    "depth_to_space": lambda g, x: shuffle(g, x, [1, 2, 2, 6, 4], [0, 1, 4, 2, 5, 3], [1, 12, 8]),
    "space_to_depth": lambda g, x: shuffle(g, x, [4, 3, 2, 2, 2], [0, 3, 5, 1, 2, 4], [16, 3, 2]),
    "conv layer_norm dense relu dense scale add": convnext_block,
    "conv": lambda g, x: g.Add(conv(g, x), g.weights(4, 1, 1)),
    "conv ": standardised_conv,
    "constant add": lambda g, x: g.Add(x, g.Resize(g.weights(1, 4, 3, 2), "", [1.0, 1, 2, 2], mode="cubic")),
    "batch_norm": batch_norm_then_scale,
    "flatten dense": lambda g, x: g.Gemm(g.Flatten(x), g.weights(3, 96), g.weights(3), transB=1, alpha=2.0, beta=0.5),
    "global_avg_pool": lambda g, x: g.AveragePool(x, kernel_shape=[6, 4]),
    "mean": lambda g, x: g.ReduceMean(x, [1], keepdims=0),
    "permute matmul affine": lambda g, x: g.MatMul(g.Mul(x, 0.5), g.Mul(g.Transpose(x, perm=[0, 1, 3, 2]), 0.25)),
    # Near misses.
    "affine erf affine mul": lambda g, x: g.Mul(x, erf_gate(g, x, 1.41)),
    "square mul affine add affine tanh affine mul": lambda g, x: g.Mul(x, tanh_gate(g, x, 0.045)),
    "affine sigmoid mul": lambda g, x: g.Mul(x, g.Sigmoid(g.Mul(x, 1.702))),
    "relu sigmoid mul": lambda g, x: g.Mul(g.Relu(x), g.Sigmoid(x)),
    "affine clip mul": lambda g, x: g.Mul(x, g.HardSigmoid(x)),
    "mean sub square mean affine sqrt div": lambda g, x: layer_norm(g, x, [3], [1]),
    "layer_norm scale": lambda g, x: g.Mul(layer_norm(g, x), g.weights(4, 1, 1)),
    "reshape permute reshape": lambda g, x: shuffle(g, x, [2, 2, 6, 4], [0, 2, 1, 4, 3], [4, 6, 4]),
    "conv constant add mul": read_twice,
}


@pytest.mark.parametrize("layers", FORMS)
def test_form(tmp_path, layers):
    g = Builder()
    assert kinds(imported(g.save(tmp_path, FORMS[layers](g, g.input("n", 4, 6, 4))))) == layers.split()


def test_channels_last_model_keeps_no_transpose(tmp_path):
    g = Builder()
    x = g.Sub(g.input("n", 5, 6, 4), g.weights(4))
    branches = [g.Transpose(conv(g, g.Transpose(x, perm=FIRST)), perm=LAST) for _ in range(2)]
    y = g.Pad(g.Concat(g.Add(*branches), g.Relu(branches[0]), axis=3), [0, 1, 0, 0, 0, 0, 2, 0])
    description = imported(g.save(tmp_path, g.Softmax(y, name="y")), run=by_device, rows=[2])
    assert "permute" not in kinds(description)
    assert description["inputs"]["x"] == {"shape": ["batch", 5, 6, 4], "layout": "nhwc"}
    assert description["outputs"]["y"]["layout"] == "nhwc"


def test_tensor_inside_a_recognised_form_can_still_be_an_output(tmp_path):
    g = Builder()
    x = g.input("n", 4)
    gate = g.Sigmoid(x)
    assert kinds(imported(g.save(tmp_path, g.Mul(x, gate), gate))) == ["silu", "sigmoid"]


def drawn_step(g, draw, x, other):
    """Every axis but the first has 4 cells, so a step that works along the wrong one still runs."""
    axis, spans = draw.randint(1, 3), [draw.choice([1, 4]) for _ in range(3)]
    steps = [
        *[lambda: g.Transpose(x, perm=LAST), lambda: g.Transpose(x, perm=FIRST)] * 3,
        lambda: g.Transpose(x, perm=[0, *draw.sample([1, 2, 3], 3)]),
        lambda: g.Transpose(g.Transpose(g.Relu(g.Transpose(x, perm=[2, 0, 1, 3])), perm=[1, 0, 2, 3]), perm=LAST),
        lambda: conv(g, x),
        lambda: g.MatMul(x, g.weights(4, 4)),
        lambda: g.MatMul(g.Mul(x, 0.3), other),
        lambda: draw.choice([g.Add, g.Mul, g.Sub])(x, draw.choice([other, 0.7, g.weights(*spans)])),
        lambda: g.Add(x, g.ReduceMean(other, draw.sample([1, 2, 3], draw.randint(1, 3)))),
        lambda: g.Softmax(x, axis=axis),
        lambda: g.LayerNormalization(x, g.weights(*[4] * (4 - axis)), axis=axis, epsilon=0.1),
        lambda: g.Slice(g.Concat(x, other, axis=axis), [1], [8], [axis], [2]),
        lambda: g.Pad(x, [2, -2], 0.5, [axis]),
        lambda: g.Mul(x, g.Sigmoid(draw.choice([x, other]))),
        lambda: shuffle(g, x, [2, 2, 4, 4], [0, *draw.sample([1, 2, 3, 4], 4)], [4, 4, 4]),
        lambda: g.Gather(
            g.Transpose(g.Concat(*(g.Unsqueeze(t, [2]) for t in (x, other)), axis=2), perm=[2, 0, 3, 1, 4]), 1
        ),
    ]
    return draw.choice(steps)()


@pytest.mark.parametrize(
    ("run", "seed"),
    [(by_reference, seed) for seed in range(1000 if EVERYTHING else 60)]
    + [(by_device, seed) for seed in range(150 if EVERYTHING else 4)],
)
def test_drawn_graph(tmp_path, run, seed):
    g, draw = Builder(seed=seed), random.Random(seed)
    tensors = [g.input("n", 4, 4, 4)]
    for _ in range(draw.randint(2, 12)):
        tensors.append(drawn_step(g, draw, tensors[-1], draw.choice(tensors)))
    description = imported(g.save(tmp_path, *dict.fromkeys([tensors[-1], draw.choice(tensors[1:])])), run=run)
    assert description["inputs"]["x"]["shape"][0] == "batch"
