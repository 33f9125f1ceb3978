"""NVIDIA's kernels give the reference's values on ragged shapes: on a Hopper GPU if there is one, and else emulated."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

from pipeline.resources import KERNELS
from tests.engine.harness import Network, description, target_for, with_chains
from tests.engine.random_networks import check_case, draw_case
from tests.nvidia import emulating
from tests.nvidia.assembling import CLANG, H100
from tests.nvidia.emulating import emulated, for_the_host


def conv(out, kernel=1, **params):
    return {"conv": {"out": out, "kernel": kernel, "pad": kernel // 2, **params}}


def depthwise(kernel, stride=1):
    return {"depthwise_conv": {"kernel": kernel, "stride": stride, "pad": kernel // 2}}


def dense(out, axis=1):
    return {"dense": {"out": out, "axis": axis}}


def named(name, kind="identity"):
    return {kind: {"name": name}}


def add(*names):
    return {"add": {"from": list(names)}}


def with_shortcut(out, kernel):
    return [conv(out, kernel, name="a", **{"from": "x"}), conv(out, stride=2, name="b", **{"from": "y"}), add("a", "b")]


NORM, LAYER_NORM = {"batch_norm": {"eps": 1e-3}}, {"layer_norm": {"eps": 1e-5, "axis": 1}}
POOL = {"max_pool": {"kernel": 3, "stride": 2, "pad": 1, "ceil": True}}
EXCITE = ["global_avg_pool", conv(6), "silu", conv(32), "sigmoid", {"mul": {"from": ["wide", "previous"]}}]
GATE = ["global_avg_pool", "sigmoid", {"mul": {"from": ["x", "previous"]}}]
# The inputs, the layers, and what the choices under test are called.
ROWS = {
    "window": ((3, 128, 9, 11), [conv(72, 3), NORM, "relu"], "patch"),
    "several tiles": ((5, 32, 37, 36), [conv(24, 3, dilation=2, pad=[2, 1, 2, 3]), "relu6"], "patch"),
    "shortcut": ({"x": (2, 96, 7, 6), "y": (2, 48, 13, 12)}, [*with_shortcut(40, 3), "relu6"], "patch"),
    "staged shortcut": ({"x": (2, 40, 7, 6), "y": (2, 24, 13, 12)}, with_shortcut(40, 3), "wgmma"),
    "direct shortcut": ({"x": (2, 40, 7, 6), "y": (2, 24, 13, 12)}, with_shortcut(40, 3), " mma"),
    "narrow groups": ((2, 64, 9, 11), [conv(64, 3, groups=16), NORM, "relu", conv(36, 3, groups=4, stride=2)], "patch"),
    "gate": ((3, 136, 7, 6), [*GATE, conv(40)], "wgmma"),
    "mlp": ((2, 48, 23, 11), [LAYER_NORM, dense(384), "gelu", dense(48), add("previous", "x")], "pair"),
    "wide mlp": ((1, 150, 384), [dense(768, 2), "gelu", dense(376, 2)], "pair"),
    "bottlenecks": (
        {"x": (2, 32, 9, 9), "y": (2, 16, 17, 17)},
        [*with_shortcut(128, 1), named("wide", "relu"), conv(32), "relu", conv(128), add("previous", "wide"), conv(40)],
        "pair",
    ),
    "inverted residual": ((2, 24, 19, 18), [conv(144), NORM, "relu6", depthwise(3, 2), "relu6", conv(32)], "chain"),
    "large window": ((2, 40, 19, 18), [depthwise(7), LAYER_NORM, conv(64)], "chain"),
    "squeeze and excite": (
        (2, 3, 41, 38),
        [conv(32, 3, stride=2), "silu", depthwise(5), named("wide", "silu"), *EXCITE, conv(16)],
        "chain",
    ),
    "stem": ((2, 3, 46, 53), [conv(70, 7, stride=2), NORM, "relu", POOL, conv(8, 3)], "stem"),
    "patches": ((2, 3, 44, 36), [conv(96, 4, stride=4, pad=0), LAYER_NORM], "chain"),
}
NEED_NO_ROW = {"gemm_tiled", "gemm_sparse", "gemm_vector", "gemm_im2col"}


def is_real():
    return "wgmma" in target_for().features


def hopper():
    if not is_real() and not (CLANG and target_for().is_cpu):
        pytest.skip("needs a Hopper GPU, or clang and a CPU driver")
    return nullcontext(target_for()) if is_real() else emulated()


def programs(network, target, word, turns):
    """The resident one, then each candidate with the word in its name; within chains, those for tensor cores first."""
    yield network.lower(target)
    separate = replace(target, units=7, features=target.features - {"resident"})
    for turn in turns:

        def pick(_, candidates, turn=turn):
            wanted = [each for each in candidates if word in str(each)]
            wanted = wanted or sorted(candidates, key=lambda each: each.core != "local" and each.method != "banded")
            return wanted[turn % len(wanted)]

        yield network.lower(separate, pick)


def network_of(row, dtype):
    inputs, layers, word = ROWS[row]
    return Network(description(inputs, layers, dtype=dtype)), word


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
@pytest.mark.parametrize("row", ROWS)
def test_a_row_matches_the_reference(row, dtype):
    network, word = network_of(row, dtype)
    with hopper() as target:
        turns = [1] if dtype == "bf16" else range(12) if is_real() else (0, 3, 5)
        for program in programs(network, target, word, turns):
            network.check(program)


@pytest.mark.parametrize("row", ["staged shortcut", "direct shortcut", "gate"])
def test_split_products_keep_the_promise_of_f32(row):
    network, word = network_of(row, "f32")
    with hopper() as target:
        for program in programs(network, target, word, [0]):
            network.check(program)


def test_the_rows_reach_every_template_for_tensor_cores():
    def stems(body):
        return {body.name.rsplit("_", 2)[0], *(stem for part in body.parts for stem in stems(part))}

    paths = [*KERNELS.glob("gemm/*.cl"), *KERNELS.glob("link/*.cl"), KERNELS / "banded.cl"]
    bodies = (path.relative_to(KERNELS) for path in paths if "{{ body }}" in path.read_text())
    reached = {
        stem
        for network, word in (network_of(row, "f16") for row in ROWS)
        for program in programs(network, H100, word, (0, 3, 5))
        for operator in program.operators
        for body in operator.launches
        for stem in stems(body)
    }
    assert {"_".join(path.with_suffix("").parts) for path in bodies} - reached == NEED_NO_ROW


@pytest.mark.parametrize("row", ["window", "mlp", "inverted residual", "squeeze and excite", "stem"])
def test_a_nan_stays_a_nan_and_in_its_own_image(row):
    network, word = network_of(row, "f16")
    with hopper() as target:
        *_, program = programs(network, target, word, [0])
        (clean,) = network.run(program).values()
        network.inputs["x"][-1, 0, 0, 0] = np.nan
        (result,), (expected,) = network.run(program).values(), network.expected.values()
    assert np.isnan(expected).any() and np.isnan(result[np.isnan(expected)]).all()
    assert np.array_equal(result[:-1], clean[:-1])


@pytest.mark.skipif(not (CLANG and target_for().is_cpu), reason="needs clang and a CPU driver")
def test_the_emulator_refuses_a_stray_read_whose_value_is_not_used(monkeypatch):
    network, _ = network_of("window", "f16")
    with emulated() as target:
        program = network.lower(target)
        network.check(program)
        stray = "(void)*((volatile global uchar *)weights - 1); global const uint4 *packed"
        monkeypatch.setattr(
            emulating, "for_the_host", lambda source: for_the_host(source).replace("global const uint4 *packed", stray)
        )
        with pytest.raises(AssertionError, match="outside its tensors"):
            network.run(program)


def test_a_constant_is_converted_for_a_kernel_that_moves_its_bits():
    layers = [{"constant": {"name": "y", "shape": [2, 16, 17, 17]}}, *with_shortcut(128, 1), conv(32)]
    network = Network(description((2, 32, 9, 9), layers, dtype="f16"))
    with hopper() as target:
        for program in programs(network, target, "pair", [0]):
            network.check(program)


def test_a_resident_chain_waits_once_for_a_tile_even_if_some_strips_read_only_padding():
    layers = [{"softmax": {"axis": 1}}, conv(16), "relu", {"depthwise_conv": {"kernel": 1, "pad": 2}}]
    network = Network(description((2, 8, 9, 7), [*layers, {"softmax": {"axis": 1}}]))
    with hopper() as target:
        program = network.lower(target, with_chains)
        assert "resident" in program.target.features
        assert any(body.parts and body.parts[0].awaits for each in program.operators for body in each.launches)
        network.check(program)


def test_equal_runs_are_joined_only_in_the_ways_open_to_each():
    def stem(name):
        return [conv(64, 7, stride=2, **{"from": "x"}), {"max_pool": POOL["max_pool"] | {"name": name}}]

    layers = [*stem("inner"), conv(8, 3, name="after"), *stem("returned")]
    network = Network(description((2, 3, 30, 30), layers, ["after", "returned"], dtype="f16"))
    *_, program = programs(network, H100, "stem", [0])
    assert [operator.value for operator in program.operators if operator.method == "stem"] == ["inner"]


@pytest.mark.parametrize("number", range(8))
def test_a_random_network_of_usual_blocks_matches_the_reference(number):
    hopper()
    check_case(draw_case(0, number, usual=True) | {"style": "device" if is_real() else "hopper"})
