"""The CPU's core that passes over zeros gives the reference's values, and the bits of the core that does not."""

from dataclasses import replace

import numpy as np
import pytest

from tests.engine.harness import Network, description, side_by_side, target_for, with_chains

pytestmark = pytest.mark.skipif(target_for().vector_width < 8, reason="needs a CPU with AVX")


def conv(out, kernel=1, **params):
    return {"conv": {"out": out, "kernel": kernel, "bias": False, "method": "direct", **params}}


ROWS = [
    ([(2, 33, 9, 7)], ["relu", conv(121)]),
    ([(3, 200, 11, 13)], ["relu6", conv(250), {"batch_norm": {"eps": 1e-3}}, "silu"]),
    ([(2, 70, 9, 8)], [{"clip": {"min": 0}}, conv(96, 3, stride=2, pad=[1, 0, 2, 1])]),
    ([(1, 132, 5, 6)], ["relu", conv(256, [1, 2], groups=2, dilation=2, pad=4)]),
    ([(19, 130)], ["relu", {"dense": {"out": 160}}]),
]


def cores(program):
    return [operator.choice.core for operator in program.operators if operator.choice.core]


def only(core, turn=0):
    def pick(_, candidates):
        wanted = [each for each in candidates if each.core == core] or candidates[:1]
        return wanted[turn % len(wanted)]

    return pick


@pytest.mark.parametrize(
    ("width", "dtype", "turn"), [(16, "f32", 0), (8, "f32", 3), (16, "bf16", 0), (8, "bf16", 0), (16, "f16", 0)]
)
def test_both_cores_give_the_same_bits_at_every_density(width, dtype, turn):
    target = target_for()
    if width < target.vector_width:
        target = replace(target, vector_width=width, registers=16, features=target.features - {"bf16_dot"})
    elif width == 8 and dtype == "bf16":
        pytest.skip("this CPU's own width, which another case has")
    rows = ROWS[target.multiplies(dtype) :]  # pairs need an even number of channels, and twice as many
    source = side_by_side(rows, dtype=dtype)
    for shift in (-9, -1, 0, 0.6, 9):
        network = Network(source, inputs={name: x + shift for name, x in Network(source).inputs.items()})
        program = network.lower(target, only("sparse", turn))
        assert cores(program) == ["sparse"] * len(rows)
        results = network.check(program)
        for name, dense in network.run(network.lower(target, only("vector"))).items():
            assert results[name].tobytes() == dense.tobytes()


def test_a_row_has_the_same_bits_whichever_way_its_neighbours_send_it():
    """Its first product underflows to −0, which stays so only if the zeros after it are passed over."""
    weights = {"1.weight": np.tile([-1e-30, *[1] * 63], (128, 1))}
    network = Network(description((32, 64), ["relu", {"dense": {"out": 128, "bias": False}}]), weights)
    program, x, seen = network.lower(), network.inputs["x"], set()
    assert cores(program) == ["sparse"]
    for others in (0, 1):
        x[:] = others
        x[5] = [1e-30, *[0] * 63]
        seen.add(network.run(program)["output"][5].tobytes())
    assert len(seen) == 1


def test_a_nan_is_not_passed_over():
    network = Network(description((32, 70), ["relu", {"dense": {"out": 128}}]))
    network.inputs["x"][np.arange(0, 32, 2), np.arange(69, 5, -4)] = np.nan
    program = network.lower()
    assert cores(program) == ["sparse"]
    result = network.run(program)["output"]
    assert np.isnan(result[::2]).all() and np.isfinite(result[1::2]).all()


def test_it_reads_a_chain_and_adds_to_a_residual():
    layers = [{"depthwise_conv": {"kernel": 3, "pad": 1}}, "relu6", {"conv": {"out": 96, "kernel": 1}}]
    network = Network(description((2, 96, 13, 17), [*layers, {"add": {"from": ["previous", "x"]}}]))
    program = network.lower(pick=with_chains)
    parts = [part.name for operator in program.operators for body in operator.launches for part in body.parts]
    assert any(name.startswith("gemm_sparse") for name in parts)
    network.check(program)


@pytest.mark.parametrize(
    ("before", "core"),
    [(["relu", {"max_pool": {"kernel": 2}}], "sparse"), (["silu"], "vector"), (["relu", "sigmoid"], "vector")],
)
def test_it_is_chosen_only_where_zeros_are_likely(before, core):
    assert cores(Network(description((1, 64, 16, 16), [*before, conv(128)])).lower()) == [core]
