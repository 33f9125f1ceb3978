"""Batch norm, its folding, im2col, flatten, direct convolution, and what is fused into them."""

import itertools

import numpy as np
import pytest

from pipeline.operators.elementwise import batch_norm_fault
from pipeline.operators.tensor import Tensor
from tests.engine.harness import Network, description, side_by_side, with_chains

forms = pytest.mark.parametrize(
    ("layout", "dtype"), [*itertools.product(["nchw", "nhwc"], ["f32", "f16"]), ("blocked", "bf16")]
)


def norm(**params):
    return {"batch_norm": {"eps": 1e-3, **params}}


def conv(out=6, kernel=3, **params):
    return {"conv": {"out": out, "kernel": kernel, **params}}


def layered(program):
    """Without the conversions."""
    return [operator for operator in program.operators if operator.layers]


def arguments(body):
    return {argument.name: argument.tensor for argument in body.arguments}


def templates(bodies):
    return [body.name.rsplit("_", 2)[0] for body in bodies]


@forms
def test_batch_norm_alone_with_any_activation_and_any_tail(layout, dtype):
    rows = [
        ([(2, 1, 3, 1)], [norm()]),
        ([(1, 3, 2, 17)], [norm(gamma=False), "relu"]),
        ([(2, 17, 3, 5)], [norm(beta=False), "relu6"]),
        ([(1, 32, 1, 7)], [norm(gamma=False, beta=False), {"clip": {"min": -0.5, "max": 1}}]),
        ([(3, 37)], [norm(), "silu"]),
    ]
    network = Network(side_by_side(rows, layout=layout, dtype=dtype))
    program = network.lower()
    assert [(op.kind, len(op.layers), templates(op.launches)) for op in layered(program)] == [
        ("batch_norm", len(stack), ["elementwise"]) for _, stack in rows
    ]
    assert all(any(f"float{n} value" in op.launches[0].source for n in (4, 8, 16)) for op in layered(program)[2:])
    network.check(program)


@forms
@pytest.mark.parametrize("read_again", [False, True])
def test_batch_norm_works_in_place_unless_its_input_is_read_again(layout, dtype, read_again):
    layers = ["abs", norm(), {"add": {"from": ["1", "0" if read_again else "1"]}}]
    network = Network(description((2, 32, 3, 5), layers, layout=layout, dtype=dtype, fuse=False))
    program = network.lower()
    before, after = (program.memory.places[operator.output.storage] for operator in layered(program)[:2])
    assert (before.offset == after.offset) != read_again
    assert (layered(program)[1].output.layout, layered(program)[1].output.dtype) == (layout, dtype)
    network.check(program)


@pytest.mark.parametrize(
    ("shape", "dtype", "order", "channels", "fault"),
    [
        ((1, 4, 5, 6), "f32", (0, 2, 3, 1), 4, ""),
        ((1, 4, 5, 6), "f32", (0, 2, 3, 1), 6, "the vectors have 6 values, but the nhwc input has 4 channels"),
        ((1, 4, 5, 7), "f32", (0, 2, 3, 1), 4, "the input's shape is [1, 4, 5, 6], but the output's is [1, 4, 5, 7]"),
        ((1, 4, 5, 6), "f16", (0, 2, 3, 1), 4, "the input's type is f32, but the output's is f16"),
        ((1, 4, 5, 6), "f32", (0, 1, 2, 3), 4, "the input's layout is nhwc, but the output's is nchw"),
    ],
)
def test_batch_norm_checks_its_tensors(shape, dtype, order, channels, fault):
    x = Tensor.new("x", "arena", (1, 4, 5, 6), "f32", (0, 2, 3, 1))
    assert batch_norm_fault(x, Tensor.new("y", "arena", shape, dtype, order), channels) == fault


@forms
def test_batch_norm_is_folded_once_on_the_device(layout, dtype):
    weighted = [
        ((1, 5, 6, 7), "conv", {"out": 7, "kernel": 3}),
        ((1, 5, 6, 7), "depthwise_conv", {"kernel": 3}),
        ((3, 11), "dense", {"out": 9}),
    ]
    rows = [
        ([shape], [{kind: params | {"bias": bias}}, norm(gamma=gamma, beta=beta)])
        for shape, kind, params in weighted
        for bias, gamma, beta in itertools.product([True, False], repeat=3)
    ]
    network = Network(side_by_side(rows, layout=layout, dtype=dtype))
    program = network.lower()
    assert [(node.folded.kind, node.epilogue) for node in program.graph.nodes] == [("batch_norm", ())] * len(rows)
    for operator in layered(program):
        assert templates(operator.prepare)[:2] == ["prepare_norm", "prepare_fold"]
        (scaled,) = (argument.tensor for argument in operator.prepare[1].arguments if argument.writes)
        assert scaled.storage.content == f"{operator.layers[0]}.weight"  # in place, in the uploaded weights
        assert scaled.storage.role == "staging"  # which are released once they are packed
    network.check(program)


@forms
def test_im2col_writes_columns_to_workspace_for_any_number_of_groups(layout, dtype):
    rows = [([(2, 12, 7, 6)], [conv(24, stride=[2, 1], pad=1, groups=n, method="im2col")]) for n in (1, 3, 12)]
    network = Network(side_by_side(rows, layout=layout, dtype=dtype))
    program = network.lower()
    for operator in layered(program):
        columns, product = map(arguments, operator.launches)
        assert (operator.method, templates(operator.launches)[0]) == ("im2col", "gemm_im2col")
        assert columns["matrix"].size == 2 * 4 * 6 * 12 * 9
        assert columns["matrix"].storage is product["source"].storage in program.memory.places
        assert product["weights"].storage is arguments(operator.prepare[-1])["packed"].storage
        assert product["bias0"].dtype == "f32"
    network.check(program)


@forms
def test_direct_has_no_column_buffer_and_fuses_padding_a_residual_and_an_activation(layout, dtype):
    layers = [{"pad": {"pad": [2, 0, 0, 2]}}, conv(32, method="direct"), norm(), {"add": {"from": ["2", "x"]}}, "relu"]
    network = Network(description((2, 32, 5, 7), layers, layout=layout, dtype=dtype))
    program = network.lower()
    (operator,) = layered(program)
    assert (operator.method, operator.layers, len(operator.launches)) == ("direct", ("0", "1", "2", "3", "4"), 1)
    assert {argument.tensor.size for argument in operator.launches[0].arguments if argument.writes} == {2 * 32 * 5 * 7}
    assert operator.output.layout == layout
    network.check(program)


@forms
def test_flatten_is_a_view_where_the_layout_allows(layout, dtype):
    network = Network(description((2, 32, 3, 5), ["relu", "flatten", "abs"], layout=layout, dtype=dtype))
    program = network.lower()
    relu, flatten, _ = layered(program)
    assert flatten.kind == "flatten"
    assert (flatten.output.storage is relu.output.storage) == (layout == "nchw")
    network.check(program)


@pytest.mark.parametrize(
    ("switch", "groups"),
    [
        (None, ["01234"]),
        ("pad", ["0", "1234"]),
        ("batch_norm", ["01", "234"]),
        ("residual", ["012", "34"]),
        ("activation", ["0123", "4"]),
    ],
)
def test_each_fusion_can_be_switched_off(switch, groups):
    layers = [{"pad": {"pad": 1}}, conv(4), norm(), {"add": {"from": ["2", "x"]}}, "relu"]
    program = Network(description((1, 4, 5, 5), layers, fuse={switch: False} if switch else True)).lower()
    assert ["".join(operator.layers) for operator in layered(program)] == groups


def test_a_layer_with_its_own_layout_and_type_gets_conversions():
    layers = [conv(16), conv(16, layout="nchw", dtype="f16"), conv(16)]
    network = Network(description((1, 16, 9, 9), layers, layout="nhwc"))
    program = network.lower()
    forms = [(operator.kind, operator.output.layout, operator.output.dtype) for operator in program.operators]
    outer, inner = ("nhwc", "f32"), ("nchw", "f16")
    assert forms[:-1] == [(kind, *form) for form in (outer, inner, outer) for kind in ("convert", "conv")]
    network.check(program)


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_depthwise_then_pointwise_is_one_kernel_made_of_the_two_ordinary_bodies(dtype):
    layers = [{"depthwise_conv": {"kernel": 3, "stride": 2, "pad": 1}}, norm(), "relu6", conv(13, 1), norm()]
    network = Network(description((2, 19, 13, 10), layers, dtype=dtype))
    program = network.lower(pick=with_chains)
    (operator,) = layered(program)
    (kernel,) = operator.launches
    assert operator.layers == ("0", "1", "2", "3", "4")
    assert [name.split("_")[0] for name in templates(kernel.parts)] == ["window", "gemm"]
    assert arguments(kernel.parts[0])["result"].storage.role == "scratch"
    network.check(program)
    forbidden = Network(description((2, 19, 13, 10), layers, fuse={"chains": False}))
    assert len(layered(forbidden.lower(pick=with_chains))) == 2


def test_a_broadcast_or_reversed_view_feeds_a_product_as_its_values_would():
    views = [
        ((2, 1, 5, 6), {"expand": {"shape": [0, 16, 0, 0]}}),
        ((2, 1, 5, 6), {"expand": {"shape": [0, 3, 0, 0]}}),
        ((2, 16, 5, 6), {"slice": {"axis": 1, "step": -1}}),
    ]
    products = [conv(kernel=1), conv(pad=1), {"dense": {"out": 5, "axis": 1}}]
    Network(side_by_side([([shape], [view, product]) for shape, view in views for product in products])).check()
    layers = [{"constant": {"shape": [3, 20], "value": 0.5}}, {"matmul": {"from": ["0", "x"]}}]
    network = Network(description((20, 7), layers))
    np.testing.assert_allclose(network.run()["output"], np.full((3, 20), 0.5) @ network.inputs["x"], atol=1e-5)
