"""The rewrites and cuts that exist only for speed give the reference's values."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline.compiler.lowering import lower
from pipeline.operators.operator import Choice
from tests.engine.harness import Network, description, side_by_side, target_for, with_chains


@pytest.mark.parametrize("style", ["device", "small"])
def test_a_deep_product_of_equal_terms_does_not_drift(style):
    weights = {"0.weight": np.full((3, 25088), 0.3, np.float32)}
    source = description((2, 25088), [{"dense": {"out": 3, "bias": False}}])
    network = Network(source, weights, {"x": np.full((2, 25088), 0.1, np.float32)})
    network.check(network.lower(target_for(style)))


@pytest.mark.parametrize(("outputs", "merged"), [(["project"], True), (["project", "gated"], False)])
def test_a_gate_is_merged_unless_its_product_is_read(outputs, merged):
    layers = [
        "global_avg_pool",
        "sigmoid",
        {"mul": {"name": "gated", "from": ["previous", "x"]}},
        {"conv": {"name": "project", "out": 10, "kernel": 1}},
    ]
    network = Network(description((3, 21, 5, 4), layers, outputs))
    program = network.lower(target_for())
    assert (("gated", "project") in [operator.layers for operator in program.operators]) == merged
    network.check(program)


def test_every_cut_of_an_inverted_residual():
    layers = [
        {"conv": {"out": 136, "kernel": 1}},
        "relu6",
        {"depthwise_conv": {"kernel": 3, "stride": 2, "pad": 1}},
    ]
    network, target = Network(description((2, 24, 45, 40), layers)), target_for()
    decisions = network.lower(target).decisions
    ((name, decision),) = [each for each in decisions.items() if each[0].startswith("chain")]
    cuts = [choice for choice in decision.candidates if choice != Choice("apart")]
    assert any(slab for _, slab, _ in (choice.tile for choice in cuts))
    for choice in cuts:
        program = lower(network.graph, target, {name: choice})
        assert choice in [operator.choice for operator in program.operators]
        network.check(program)


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_a_chain_that_rolls_down_its_images(dtype):
    if not target_for().is_cpu:
        pytest.skip("needs a CPU")
    windows = [
        {"depthwise_conv": {"kernel": 3, "pad": 1}},
        {"depthwise_conv": {"kernel": 5, "stride": 2, "pad": 2}},
        {"depthwise_conv": {"kernel": 3, "dilation": 2, "pad": [9, 1, 11, 1]}},
        {"max_pool": {"kernel": 3, "stride": 2, "pad": 1}},
    ]
    rows = [([(3, 9, 23, 97)], [{"conv": {"out": 45, "kernel": 1}}, window]) for window in windows]
    network = Network(side_by_side(rows, dtype=dtype, layout="nhwc"))
    program = network.lower(target_for(units=4, local_bytes=224 * 1024), with_chains)
    chains = [operator.launches[0] for operator in program.operators if operator.method == "chain"]
    assert len(chains) == len(windows)
    assert all(body.tile[0] > 1 for body in chains)
    assert any(body.extent[0] // 3 % body.tile[0] for body in chains), "no band runs on into the next image"
    network.check(program)


@pytest.mark.parametrize("units", [1, 3, 64])
def test_cores_take_over_the_shares_of_work_groups_that_have_not_started(units):
    layers = [{"conv": {"out": 40, "kernel": 3}}, "relu", {"conv": {"out": 70, "kernel": 3}}, {"softmax": {"axis": 1}}]
    network = Network(description((2, 8, 37, 33), layers))
    network.check(network.lower(target_for(units=units)))


@pytest.mark.parametrize("style", ["device", "gpu"])
def test_a_strip_that_reads_only_padding(style):
    layers = [{"depthwise_conv": {"kernel": 3, "pad": 1}}, {"conv": {"out": 8, "kernel": 1, "pad": 3}}]
    network = Network(description((2, 16, 2, 4), layers, layout="nhwc"))
    program = network.lower(target_for(style, units=64), with_chains)
    assert [operator.choice.tile[0] for operator in program.operators if operator.method == "chain"] == [1]
    network.check(program)


@pytest.mark.parametrize("style", ["device", "gpu"])
@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_moving_values_along_the_innermost_axis(style, dtype):
    image = [(2, 12, 6, 42)]
    rows = [
        (image, [{"depth_to_space": {"block": 2}}]),
        (image, [{"space_to_depth": {"block": 3}}]),
        ([(2, 3, 5, 37)], [{"permute": {"axes": [0, 2, 3, 1]}}]),
        ([(2, 5, 37, 3)], [{"permute": {"axes": [0, 3, 1, 2]}}]),
        (image, [{"pad": {"pad": [1, 19, 0, 35], "value": 7}}]),
        *((image, [{"pad": {"pad": 3, "mode": mode}}]) for mode in ("reflect", "edge", "wrap")),
        *(
            (image, [{"resize": {"scale": scale, "mode": mode}}])
            for scale in (0.5, 1.5)
            for mode in ("nearest", "linear")
        ),
    ]
    network = Network(side_by_side(rows, layout="nchw", dtype=dtype))
    network.check(network.lower(target_for(style)))


@pytest.mark.parametrize("width", [4, 8])
def test_a_cpu_with_narrower_and_fewer_registers(width):
    target = target_for()
    if not target.is_cpu:
        pytest.skip("needs a CPU")
    layers = [
        {"conv": {"out": 24, "kernel": 3, "stride": 2, "pad": 1}},
        "silu",
        {"conv": {"out": 40, "kernel": 3, "pad": 1, "method": "winograd"}},
        {"depthwise_conv": {"kernel": 5, "pad": 2}},
        {"conv": {"out": 19, "kernel": 1, "dtype": "f16"}},
        {"softmax": {"axis": 1}},
    ]
    network = Network(description((2, 3, 21, 18), layers))
    features = target.features - {"avx512", "bf16_dot"}
    network.check(network.lower(replace(target, vector_width=width, registers=16, features=features)))


@pytest.mark.parametrize("order", [1, -1])
def test_one_body_keeps_each_of_its_extents_in_a_resident_kernel(order):
    rows = [([(5, depth), (depth, columns)], ["matmul"]) for depth, columns in [(130, 70), (13, 32)][::order]]
    network = Network(side_by_side(rows))
    program = network.lower()
    generic = [body for operator in program.operators for body in operator.launches if body.generic]
    assert len({body.name for body in generic}) < len({body.extent for body in generic})
    network.check(program)


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_first_layers_read_in_place_and_at_the_edges(dtype):
    windows = [
        (3, {"out": 16, "kernel": 3, "stride": 2, "pad": 1}),
        (3, {"out": 150, "kernel": 7, "stride": 2, "pad": 3}),
        (1, {"out": 5, "kernel": [2, 5], "dilation": [3, 1], "pad": [0, 4, 5, 0]}),
        (4, {"out": 6, "kernel": 4, "stride": [1, 5], "groups": 2}),
    ]
    rows = [([(2, channels, 11, 61)], [{"conv": window}]) for channels, window in windows]
    network = Network(side_by_side(rows, dtype=dtype))
    network.check(network.lower(target_for()))


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize(("side", "chained"), [(4, True), (4, False), (2, True)])
def test_winograd_with_groups(dtype, side, chained):
    if not target_for().is_cpu:
        pytest.skip("needs a CPU")
    rows = [
        ([(2, groups * inputs, 21, 23)], [{"conv": {"out": groups * outputs, "kernel": 3, "pad": 1, "groups": groups}}])
        for groups, inputs, outputs in [(2, 48, 40), (3, 37, 43)]
    ]
    network, target = Network(side_by_side(rows, dtype=dtype, layout="nhwc")), target_for()
    found = {
        name: choice
        for name, decision in network.lower(target).decisions.items()
        for choice in decision.candidates
        if choice.method == "winograd" and (choice.tile[0], choice.tile[1] > 0) == (side, chained)
    }
    program = lower(network.graph, target, found)
    assert [operator.method for operator in program.operators].count("winograd") == len(rows)
    network.check(program)


@pytest.mark.parametrize(("width", "dtype"), [(16, "f32"), (16, "bf16"), (8, "f32")])
def test_groups_that_fit_in_a_vector(width, dtype):
    target = target_for()
    if "avx2" not in target.features or target.vector_width < width:
        pytest.skip("needs a CPU with such vectors")
    windows = [
        (4, {"groups": 2, "kernel": 3, "pad": 1}),
        (20, {"groups": 5, "kernel": 3, "stride": 2, "pad": 1}),
        (24, {"groups": 3, "kernel": [2, 5], "dilation": 2, "pad": [0, 9, 1, 0]}),
        (3 * width, {"groups": 3, "kernel": 3, "pad": 1}),
    ]
    rows = [
        ([(2, 6, 7, 19)], [{"conv": {"out": channels, "kernel": 1}}, {"conv": {"out": channels, **window}}, "relu"])
        for channels, window in windows
    ]
    network = Network(side_by_side(rows, dtype=dtype))
    features = target.features - ({"avx512", "bf16_dot"} if width < 16 else set())
    program = network.lower(replace(target, vector_width=width, features=features))
    assert [operator.method for operator in program.operators].count("depthwise") == len(windows)
    network.check(program)
