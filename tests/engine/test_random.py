"""A few of the random networks, and the checks that judge them."""

import json

import pytest

from tests.engine.bounds import PROMISE
from tests.engine.harness import Network, description
from tests.engine.random_networks import check_case, draw_case


@pytest.mark.parametrize(("number", "style"), list(enumerate(["device"] * 16 + ["gpu", "small"] * 2)))
def test_a_random_network_matches_the_reference(style, number):
    case = draw_case(0, number) | {"style": style}
    print(json.dumps(case))
    check_case(case)


def test_the_tolerance_is_the_promise_in_f32_and_a_few_roundings_in_a_half_type():
    def tolerance(dtype):
        return Network(description((2, 16, 9, 9), [{"conv": {"out": 8, "kernel": 3}}], dtype=dtype)).tolerances["0"]

    assert tolerance("f32") == PROMISE
    assert 2**-11 < tolerance("f16") < 10 * 2**-11
    assert 2**-8 < tolerance("bf16") < 10 * 2**-8


@pytest.mark.parametrize(
    ("layers", "dtype"),
    [
        ([{"affine": {"shift": 1e4}}, {"affine": {"shift": -1e4}}], "f32"),
        ([{"affine": {"scale": 1e5}}, "tanh"], "f16"),
        ([{"affine": {"scale": 1e-3, "shift": 1}}, {"argmax": {"axis": 1}}], "bf16"),
    ],
    ids=["cancellation", "overflow", "near tie"],
)
def test_an_ill_conditioned_output_is_not_compared(layers, dtype):
    assert Network(description((2, 16), layers, dtype=dtype)).comparable == []
