"""NVIDIA's kernels, on a machine without the GPU: always rendered, and compiled where the tools are installed."""

from dataclasses import replace

import pytest

from pipeline.compiler.lowering import lower
from pipeline.description.reader import read_model
from pipeline.graph.build import build_graph
from pipeline.operators.operator import Choice
from tests.nvidia.assembling import CLANG, H100, PTXAS, assemble, to_ptx
from tests.nvidia.test_tensor_cores import network_of
from tests.nvidia.test_tensor_cores import programs as programs_of_row

RAGGED = {
    "format": 1,
    "inputs": {"x": {"shape": ["batch", 3, 37, 29]}},
    "layers": [
        {"conv": {"out": 72, "kernel": 5, "stride": 2, "pad": 2}},
        "silu",
        {"conv": {"name": "wide", "out": 136, "kernel": 3, "pad": 1}},
        {"depthwise_conv": {"kernel": 3, "pad": 1}},
        {"conv": {"out": 136, "kernel": 1}},
        {"add": {"from": ["wide", "previous"]}},
        "global_avg_pool",
        "flatten",
        {"dense": {"out": 10}},
    ],
}


def programs(dtype):
    """Resident, and then separate with each kind of core wherever it is a candidate."""
    graph = build_graph(read_model(RAGGED, batch=8, options={"dtype": dtype}))
    resident = lower(graph, H100)
    apart = {name: Choice("separate") for name in resident.decisions if name.startswith("launches")}
    yield resident
    decisions = lower(graph, H100, apart).decisions
    for wanted in (("mma",), ("wgmma", 0), ("wgmma", 1)):
        chosen = {
            name: choice
            for name, decision in decisions.items()
            for choice in reversed(decision.candidates)
            if (choice.core, *choice.tile[-1:])[: len(wanted)] == wanted
        }
        yield lower(graph, H100, chosen | apart)


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_each_core_is_rendered(dtype):
    resident, direct, through_registers, staged = (program.running.source for program in programs(dtype))
    assert "kernel void resident" in resident and "kernel void resident" not in direct
    assert "gemm_mma" in direct and "gemm_wgmma" not in direct
    assert "wgmma.mma_async" in through_registers
    assert ("a = describe_swizzled" in staged) == (dtype != "f32")


@pytest.mark.skipif(not CLANG, reason="needs clang")
@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_each_core_compiles(dtype, tmp_path):
    for program in programs(dtype):
        ptx = to_ptx(program.running.source)
        assert b"mma" in ptx and b"//@" not in ptx
        if PTXAS:
            assert "registers" in assemble(ptx, tmp_path)


@pytest.mark.skipif(not CLANG, reason="needs clang")
@pytest.mark.parametrize("row", ["shortcut", "mlp", "squeeze and excite", "stem"])
def test_each_joined_kernel_compiles(row, tmp_path):
    network, word = network_of(row, "f16")
    for program in programs_of_row(network, H100, word, [0]):
        ptx = to_ptx(program.running.source)
        assert b"mma" in ptx and b"//@" not in ptx
        if PTXAS:
            assert "registers" in assemble(ptx, tmp_path)


def test_portable_kernels_have_no_vendor_instructions():
    graph = build_graph(read_model(RAGGED, options={"portable": True}))
    assert "asm" not in lower(graph, H100).running.source


@pytest.mark.parametrize("batch", [1, 32])
def test_an_older_generation_keeps_within_its_local_memory(batch):
    target = replace(H100, units=108, local_bytes=48 * 1024, features=frozenset({"ptx", "resident"}))
    graph = build_graph(read_model("efficientnet_b0", batch=batch, options={"dtype": "f16"}))
    chains = {
        name: next(choice for choice in decision.candidates if choice.method == "chain")
        for name, decision in lower(graph, target).decisions.items()
        if name.startswith("chain")
    }
    program = lower(graph, target, chains)
    assert max(body.local_bytes for each in program.operators for body in each.launches) <= target.local_bytes
    assert "wgmma" not in program.running.source
