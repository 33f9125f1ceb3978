"""Every candidate of every core on the default device. On an NVIDIA GPU, this is what reaches the tensor cores."""

import itertools

import pytest

from pipeline.description.model import DTYPES
from tests.engine.harness import Network, side_by_side, target_for


def conv(shape, out, kernel, *after, **params):
    return [shape], [{"conv": {"out": out, "kernel": kernel, **params}}, *after]


def dense(shape, out, *after):
    return [shape], [{"dense": {"out": out, "axis": -1}}, *after]


def matmul(left, right):
    return [left, right], ["matmul"]


NORM = {"batch_norm": {"eps": 1e-3}}
TABLES = {
    "small": [
        conv((2, 3, 13, 11), 10, 3, "relu", stride=2, pad=[1, 0, 2, 1]),
        conv((1, 19, 7, 9), 35, 3, NORM, pad=1),
        conv((3, 24, 5, 5), 18, [1, 2], groups=3, dilation=2, method="im2col"),
        conv((2, 18, 5, 6), 30, 3, NORM, groups=6, pad=1),
        dense((5, 67), 33, "tanh"),
        matmul((2, 9, 21), (1, 21, 7)),
        dense((2, 33, 7), 17),
    ],
    "large": [
        conv((3, 72, 15, 13), 136, 3, NORM, "relu", pad=1),
        conv((2, 256, 13, 11), 200, 1),
        dense((131, 520), 259),
    ],
    "narrow": [
        conv((1, 1, 1, 1), 1, 1),
        conv((2, 3, 67, 61), 64, 7, NORM, "relu", stride=2, pad=3),
        conv((1, 8, 30, 31), 8, 5, pad="same", dilation=2),
        conv((2, 96, 9, 10), 48, 3, groups=2, stride=2, pad=1),
        ([(2, 32, 9, 7)], [{"conv_transpose": {"out": 40, "kernel": 3, "stride": 2, "pad": 1}}]),
        dense((1, 2048), 1000),
        dense((3, 4099), 5),
        matmul((2, 3, 197, 64), (2, 3, 64, 197)),
        matmul((6, 50, 197), (6, 197, 64)),
    ],
    "wide": [
        conv((8, 64, 56, 56), 64, 3, "relu", pad=1),
        conv((9, 128, 27, 29), 264, 1, NORM, "silu"),
        conv((5, 256, 14, 14), 512, 1, stride=2),
        conv((1, 512, 7, 7), 512, 3, pad=1),
        conv((4, 64, 21, 19), 128, 3, pad=1, method="winograd"),
        conv((4, 40, 33, 31), 72, 3, stride=2, pad=1, method="im2col"),
        dense((4, 197, 768), 1000, "gelu_tanh"),
    ],
}


RUNS = [*itertools.product(TABLES, DTYPES, ["device"]), ("small", "f32", "gpu"), ("large", "f16", "gpu")]
# Each candidate takes a CPU's driver long to compile, so there only the small table runs.
ON_A_CPU = [*itertools.product(["small"], DTYPES, ["device"]), ("small", "f32", "gpu")]
SHARES = 3  # of the candidates, so that several processes can compile them


@pytest.mark.parametrize("share", range(SHARES))
@pytest.mark.parametrize(("table", "dtype", "style"), RUNS)
def test_every_candidate_matches_the_reference(table, dtype, style, share):
    if target_for().is_cpu and (table, dtype, style) not in ON_A_CPU:
        pytest.skip("only on a GPU")
    network, target = Network(side_by_side(TABLES[table], dtype=dtype)), target_for(style)
    most = max(len(decision.candidates) for decision in network.lower(target).decisions.values())
    failures = []
    for turn in range(share, most, SHARES):
        program = network.lower(target, lambda _, candidates, turn=turn: candidates[turn % len(candidates)])
        try:
            network.check(program)
        except AssertionError as error:
            failures.append(f"candidate {turn}: {error}")
    assert not failures, "\n".join(failures)
