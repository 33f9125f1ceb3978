"""The rewrites and cuts that exist only for speed give the reference's values."""

import numpy as np
import pytest

from pipeline.compiler.lowering import lower
from pipeline.operators.operator import Choice
from tests.engine.harness import Network, description, target_for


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
    assert any(slab for _, slab in (choice.tile for choice in cuts))
    for choice in cuts:
        program = lower(network.graph, target, {name: choice})
        assert choice in [operator.choice for operator in program.operators]
        network.check(program)
