"""What the runtime does for GPUs, on whichever device there is."""

import numpy as np
import pyopencl as cl
import pytest

import pipeline
from pipeline.runtime import executable, targets, transfers
from tests.engine.harness import Network, description, target_for


@pytest.mark.parametrize("limit", [128, 48, 16])
def test_a_model_is_compiled_again_if_its_kernels_allow_smaller_groups_than_the_device(limit, monkeypatch):
    gpu = target_for("gpu")
    monkeypatch.setattr(targets, "describe", lambda device: gpu)
    monkeypatch.setattr(targets, "capability", lambda device: (0, 0))
    monkeypatch.setattr(cl.Kernel, "get_work_group_info", lambda *_: limit)
    layers = [{"conv": {"out": 20, "kernel": 3}}, {"depthwise_conv": {"kernel": 3}}, "global_avg_pool", "sigmoid"]
    model = description((2, 5, 12, 13), layers)
    network = Network(model)
    with pipeline.load(model, weights=network.weights) as net:
        assert 1 < max(body.threads for operator in net.operators for body in operator.launches) <= limit
        np.testing.assert_allclose(net(network.inputs["x"]), *network.expected.values(), rtol=1e-4)


def test_large_and_small_inputs_reach_a_device_with_its_own_memory(monkeypatch):
    monkeypatch.setattr(executable, "transfers_for", lambda device, *rest: transfers.Staged(*rest))
    shapes = {"large": (transfers._LARGE // 4000 + 77, 1000), "small": (1, 1000)}
    with pipeline.load(description(shapes, [{"add": {"from": list(shapes)}}])) as net:
        for seed in range(2):
            large, small = (np.random.default_rng(seed).random(shape, np.float32) for shape in shapes.values())
            np.testing.assert_array_equal(net(large, small), large + small)
