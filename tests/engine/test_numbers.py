"""Functions over their whole range, NaN, long sums, and results that repeat bit for bit."""

import ml_dtypes
import numpy as np
import pytest

from pipeline.description.model import DTYPES
from tests.engine.harness import Network, description, side_by_side, target_for, with_chains
from tests.engine.strategies import BINARY, UNARY

styles = pytest.mark.parametrize("style", ["device", "gpu"])
NORM = {"batch_norm": {"eps": 1e-3}}


def functions_of(x):
    layers = [{kind: {"name": kind, "from": "x"} | ({"min": -1, "max": 2} if kind == "clip" else {})} for kind in UNARY]
    return Network(description(x.shape, layers, UNARY), inputs={"x": x})


@styles
def test_every_function_is_accurate_value_by_value_over_the_range_of_float32(style):
    sizes = np.concatenate([np.geomspace(1e-30, 1e30, 3001), np.linspace(0, 100, 5001), [np.nan]])
    network = functions_of(np.concatenate([sizes, -sizes]))
    results, x = network.run(network.lower(target_for(style))), network.inputs["x"]
    for kind in UNARY:
        with np.errstate(over="ignore"):
            expected = network.expected[kind].astype(np.float32)
        # These end in a zero that is reached by cancellation, so near it they are only as exact as their input.
        floor = 1e-6 if kind in ("hard_sigmoid", "hard_swish", "gelu", "gelu_tanh") else 1e-35
        close = np.isclose(results[kind], expected, 2e-5, floor * (np.abs(x) > 1) + 1e-35, equal_nan=True)
        assert close.all(), f"{kind}({x[~close][0]}) gave {results[kind][~close][0]}, not {expected[~close][0]}"


@styles
@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_storing_rounds_to_the_nearest_even_value(style, dtype):
    bits = np.random.default_rng(0).integers(2**32, size=20_000, dtype=np.uint32)
    ties = bits & 0xFFFF0000 | 0x8000 if dtype == "bf16" else bits & 0xFFFFE000 | 0x1000
    x = np.concatenate([bits, ties, np.uint32([0x7FFFFFFF, 0xFFFFFFFF, 0x7F800001, 0x7F800000])]).view(np.float32)
    x[np.abs(x) < np.finfo(np.float32).tiny] = 0  # a device may flush these
    network = Network(description(x.shape, ["negate", "negate"], dtype=dtype, fuse=False), inputs={"x": x})
    with np.errstate(all="ignore"):
        expected = x.astype({"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}[dtype]).astype(
            np.float32
        )
    np.testing.assert_array_equal(network.run(network.lower(target_for(style)))["output"], expected)


@pytest.mark.parametrize(("style", "dtype"), [("device", "f32"), ("device", "bf16"), ("gpu", "f16")])
def test_a_nan_never_turns_into_a_number(style, dtype):
    shape = (2, 6, 5, 7)
    stacks = [
        [{"conv": {"out": 5, "kernel": 3, "pad": 1, "method": "direct"}}, NORM, "relu6"],
        [{"conv": {"out": 5, "kernel": 3, "pad": 1, "method": "winograd"}}, "relu"],
        [{"depthwise_conv": {"kernel": 2}}, "hard_sigmoid"],
        [{"max_pool": {"kernel": 3, "stride": 1, "pad": 1}}],
        [{"max": {"axis": 3}}],
        [{"min": {"axis": 1}}],
        [{"softmax": {"axis": 1}}],
        [{"l2_norm": {"axis": 3, "eps": 1e-6}}],
        [{"local_response_norm": {"size": 3}}],
    ]
    rows = [*(([shape], stack) for stack in stacks), *(([shape, shape], [kind]) for kind in BINARY)]
    network = Network(side_by_side(rows, dtype=dtype))
    rng = np.random.default_rng(0)
    for array in network.inputs.values():
        array[rng.random(shape) < 0.02] = np.nan
    results = network.run(network.lower(target_for(style)))
    for name, expected in network.expected.items():
        assert np.isnan(expected).any() and np.isnan(results[name][np.isnan(expected)]).all(), name


@styles
def test_ties_masks_and_offsets(style):
    masked = [[0, -np.inf, 1, -np.inf, -1e30]]
    tied = np.tile([1, 3, 3, 0, 0], (2, 41))
    rows = [
        (masked, {"softmax": {"axis": 1}}),
        (np.full((3, 70), -np.inf), {"max": {"axis": 1}}),
        *((tied, {kind: {"axis": 1, "last": last}}) for kind in ("argmax", "argmin") for last in (False, True)),
        (tied.T, {"argmax": {"axis": 0, "last": True}}),
        (np.arange(600).reshape(2, 300) % 5 + 4096, {"layer_norm": {"axis": 1, "eps": 1e-5}}),
        (np.zeros((2, 9)), {"l2_norm": {"axis": 1, "eps": 1e-12}}),
    ]
    inputs = {f"x{number}_0": x for number, (x, _) in enumerate(rows)}
    network = Network(side_by_side([([np.shape(x)], [layer]) for x, layer in rows]), inputs=inputs)
    results = network.run(network.lower(target_for(style)))
    for name, expected in network.expected.items():
        np.testing.assert_allclose(results[name], expected, rtol=0, atol=1e-4, err_msg=name)


@styles
def test_long_sums_of_one_sign_keep_their_accuracy(style):
    prime, even = 1_000_003, 2**21
    rows = [
        ([(1, prime)], [{"mean": {"axis": 1}}]),
        ([(even, 2)], [{"sum": {"axis": 0}}]),
        ([(1, prime)], [{"softmax": {"axis": 1}}]),
        ([(1, 2, 300, 300)], [{"avg_pool": {"kernel": 300}}]),
    ]
    network = Network(side_by_side(rows))
    for array in network.inputs.values():
        array[...] = 0.1
    results = network.run(network.lower(target_for(style)))
    for name, expected in network.expected.items():
        np.testing.assert_allclose(results[name], expected, rtol=1e-4, err_msg=name)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_row_has_the_same_bits_on_every_run_whatever_the_other_rows_hold(dtype):
    layers = [
        {"conv": {"out": 20, "kernel": 3, "stride": 2, "pad": 1}},
        {"conv": {"out": 24, "kernel": 3, "pad": 1, "method": "winograd"}},
        {"group_norm": {"groups": 3, "eps": 1e-5}},
        {"depthwise_conv": {"kernel": 3, "pad": 1}},
        {"conv": {"out": 33, "kernel": 1}},
        {"conv": {"out": 17, "kernel": 2, "method": "im2col"}},
        "global_avg_pool",
        "flatten",
        {"dense": {"out": 10}},
        "softmax",
    ]
    network = Network(description((3, 3, 19, 21), layers, dtype=dtype))
    program = network.lower(pick=with_chains)
    first = network.check(program)["output"]
    for others in (0, 1e4, np.nan, np.inf):
        network.inputs["x"][[0, 2]] = others
        assert network.run(program)["output"][1].tobytes() == first[1].tobytes()


def test_compiling_a_long_sum_of_halves_prints_nothing(capfd, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    layers = [{"conv": {"out": 32, "kernel": 1}}, "global_avg_pool"]
    network = Network(description((3, 16, 17, 33), layers, dtype="f16"))
    network.check(network.lower(target_for()))
    assert capfd.readouterr().err == ""
