"""The float64 reference, kind by kind, against PyTorch in float64."""

import numpy as np
import pytest

from pipeline.graph.reference import relative_error
from pipeline.layers import KINDS
from tests.engine.harness import Network, description

torch = pytest.importorskip("torch")
F = torch.nn.functional
SHAPE = (2, 12, 8, 10)

# Kind, parameters, and the same in PyTorch. Its arguments are x, then y or the layer's tensors in the kind's order.
PEERS = [
    *((kind, {}, getattr(F, kind)) for kind in ("relu", "relu6", "silu", "gelu", "mish", "softplus", "elu")),
    *((kind, {}, getattr(torch, kind)) for kind in ("sigmoid", "tanh", "abs", "square", "exp", "erf", "reciprocal")),
    *((kind, {}, getattr(torch, kind)) for kind in ("sqrt", "log", "add", "sub", "mul", "div", "pow")),
    *((kind, {}, getattr(torch, kind)) for kind in ("maximum", "minimum")),
    ("identity", {}, lambda x: x),
    ("negate", {}, torch.neg),
    ("hard_swish", {}, F.hardswish),
    ("hard_sigmoid", {}, F.hardsigmoid),
    ("gelu_tanh", {}, lambda x: F.gelu(x, approximate="tanh")),
    ("leaky_relu", {}, F.leaky_relu),
    ("clip", {"min": -0.5, "max": 1}, lambda x: x.clamp(-0.5, 1)),
    ("affine", {"scale": 3, "shift": -2}, lambda x: 3 * x - 2),
    (
        "conv",
        {"out": 9, "kernel": [3, 2], "stride": [2, 1], "pad": [1, 2], "dilation": [1, 3], "groups": 3},
        lambda x, w, b: F.conv2d(x, w, b, (2, 1), (1, 2), (1, 3), 3),
    ),
    ("conv", {"out": 5, "kernel": 3, "pad": [0, 1, 2, 3]}, lambda x, w, b: F.conv2d(F.pad(x, (1, 3, 0, 2)), w, b)),
    ("conv", {"out": 5, "kernel": [4, 3], "pad": "same"}, lambda x, w, b: F.conv2d(F.pad(x, (1, 1, 1, 2)), w, b)),
    ("depthwise_conv", {"kernel": 3, "multiplier": 2}, lambda x, w, b: F.conv2d(x, w, b, groups=12)),
    (
        "conv_transpose",
        {"out": 4, "kernel": [3, 4], "stride": [2, 3], "pad": 1, "output_pad": [1, 2], "groups": 2, "dilation": [2, 1]},
        lambda x, w, b: F.conv_transpose2d(x, w, b, (2, 3), 1, (1, 2), 2, (2, 1)),
    ),
    ("dense", {"out": 7, "axis": -1}, F.linear),
    ("dense", {"out": 7, "axis": 1}, lambda x, w, b: F.conv2d(x, w[..., None, None], b)),
    ("matmul", {}, torch.matmul),
    ("batch_norm", {"eps": 0.1}, lambda x, *tensors: F.batch_norm(x, *tensors, eps=0.1)),
    ("scale", {"bias": True}, lambda x, w, b: x * w[:, None, None] + b[:, None, None]),
    ("prelu", {}, F.prelu),
    ("softmax", {"axis": 2}, lambda x: x.softmax(2)),
    ("log_softmax", {"axis": 1}, lambda x: x.log_softmax(1)),
    ("layer_norm", {"axis": [2, 3], "eps": 0.1}, lambda x, w, b: F.layer_norm(x, (8, 10), w, b, 0.1)),
    ("group_norm", {"groups": 3, "eps": 0.1}, lambda x, w, b: F.group_norm(x, 3, w, b, 0.1)),
    ("instance_norm", {"eps": 0.1}, lambda x, w, b: F.instance_norm(x, weight=w, bias=b, eps=0.1)),
    ("l2_norm", {"axis": 1, "eps": 7}, lambda x: F.normalize(x, dim=1, eps=7)),
    ("local_response_norm", {"size": 5, "alpha": 0.3}, lambda x: F.local_response_norm(x, 5, 0.3)),
    (
        "max_pool",
        {"kernel": 3, "stride": 2, "pad": 1, "dilation": [1, 2], "ceil": True},
        lambda x: F.max_pool2d(x, 3, 2, 1, (1, 2), True),
    ),
    ("avg_pool", {"kernel": 3, "stride": 2, "pad": 1, "ceil": True}, lambda x: F.avg_pool2d(x, 3, 2, 1, True)),
    ("avg_pool", {"kernel": 3, "pad": 1, "count_pad": False}, lambda x: F.avg_pool2d(x, 3, 3, 1, False, False)),
    ("global_avg_pool", {}, lambda x: F.adaptive_avg_pool2d(x, 1)),
    ("global_max_pool", {}, lambda x: F.adaptive_max_pool2d(x, 1)),
    ("mean", {"axis": [1, 3]}, lambda x: x.mean((1, 3))),
    ("sum", {"axis": 0, "keep": True}, lambda x: x.sum(0, True)),
    ("max", {"axis": -1}, lambda x: x.amax(-1)),
    ("min", {"axis": 1}, lambda x: x.amin(1)),
    ("argmax", {"axis": 1}, lambda x: x.argmax(1)),
    ("argmin", {"axis": 2, "last": True}, lambda x: x.argmin(2)),
    ("flatten", {}, lambda x: x.flatten(1)),
    ("reshape", {"shape": [0, -1, 5]}, lambda x: x.reshape(2, -1, 5)),
    ("permute", {"axes": [2, 0, 3, 1]}, lambda x: x.permute(2, 0, 3, 1)),
    ("channel_shuffle", {"groups": 3}, lambda x: F.channel_shuffle(x, 3)),
    ("depth_to_space", {"block": 2}, lambda x: F.pixel_shuffle(x, 2)),
    ("space_to_depth", {"block": 2}, lambda x: F.pixel_unshuffle(x, 2)),
    ("slice", {"axis": 3, "begin": 1, "end": -2, "step": 3}, lambda x: x[..., 1:-2:3]),
    ("concat", {"axis": 2}, lambda x, y: torch.cat([x, y], 2)),
    ("stack", {"axis": -1}, lambda x, y: torch.stack([x, y], -1)),
    ("pad", {"pad": [0, 1, 2, 3], "value": 2}, lambda x: F.pad(x, (1, 3, 0, 2), value=2)),
    *(
        ("pad", {"pad": [0, 1, 2, 3], "mode": ours}, lambda x, theirs=theirs: F.pad(x, (1, 3, 0, 2), theirs))
        for ours, theirs in (("reflect", "reflect"), ("edge", "replicate"), ("wrap", "circular"))
    ),
    ("resize", {"size": [11, 7]}, lambda x: F.interpolate(x, (11, 7))),
    ("resize", {"scale": 1.7, "mode": "linear"}, lambda x: F.interpolate(x, None, 1.7, "bilinear")),
    (
        "resize",
        {"size": [5, 13], "mode": "linear", "coordinates": "align_corners"},
        lambda x: F.interpolate(x, (5, 13), None, "bilinear", True),
    ),
]


def test_every_kind_that_computes_has_a_peer():
    assert set(KINDS) - {kind for kind, _, _ in PEERS} == {"constant", "expand", "split"}


@pytest.mark.parametrize(("kind", "params", "peer"), PEERS, ids=[kind for kind, _, _ in PEERS])
def test_the_reference_agrees_with_pytorch(kind, params, peer):
    shapes = {"x": SHAPE} | (
        {} if KINDS[kind].arity == (1, 1) else {"y": (1, 12, 10, 3) if kind == "matmul" else SHAPE}
    )
    network = Network(description(shapes, [{kind: params | {"from": list(shapes)}}]))
    x = network.inputs["x"]
    network.inputs["x"] = np.abs(x) if kind in ("sqrt", "log", "pow") else 2 * x
    arrays = [*network.inputs.values(), *(network.weights[name] for name in network.model.layers[0].tensors.values())]
    expected = peer(*(torch.from_numpy(array).double() for array in arrays)).numpy()
    assert network.expected["output"].shape == expected.shape
    assert relative_error(network.expected["output"], expected) < 1e-12
