"""Each limit admits its own value and refuses the next."""

import pytest

import pipeline
from pipeline.description.limits import MAX_BYTES, MAX_DEPTH, MAX_LAYERS, MAX_PROBLEMS

HEAD = "format: 1\ninputs: {x: {shape: [1, 4]}}\n"
SMALL = HEAD + "layers: [relu]\n"


@pytest.fixture
def check(tmp_path):
    def check(text):
        (tmp_path / "m.yaml").write_bytes(text.encode())
        return pipeline.validate(tmp_path / "m.yaml")

    return check


def of_bytes(count):
    return SMALL.ljust(count, "#")


def of_depth(depth):
    return SMALL + "params: {p: " + "[" * (depth - 2) + "]" * (depth - 2) + "}"


def of_depth_through_an_alias(depth):
    return (
        SMALL + "params: {p: &p " + "[" * 40 + "]" * 40 + ", q: " + "[" * (depth - 42) + "*p" + "]" * (depth - 42) + "}"
    )


def of_block_depth(depth):
    blocks = "".join(f"  B{level}: {{layers: [B{level + 1}]}}\n" for level in range(1, depth))
    return f"{HEAD}blocks:\n{blocks}  B{depth}: {{layers: [relu]}}\nlayers: [B1]"


def of_layers(count):
    return HEAD + "layers: [" + "relu, " * count + "]"


def of_layers_through_parameters(count):
    blocks = "blocks: {One: {layers: [relu]}, Many: {params: {n: 1}, layers: [One: {repeat: $n}]}}\n"
    return HEAD + blocks + f"layers: [Many: {{n: 10000}}, Many: {{n: {count - 10000}}}]"


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (of_bytes, MAX_BYTES),
        (of_depth, MAX_DEPTH),
        (of_depth_through_an_alias, MAX_DEPTH),
        (of_block_depth, MAX_DEPTH),
        (of_layers, MAX_LAYERS),
        (of_layers_through_parameters, MAX_LAYERS),
    ],
)
def test_the_edge_of_a_limit(check, make, limit):
    assert check(make(limit)) == []
    assert [problem.rule for problem in check(make(limit + 1))] == ["limit"]


def doubling(line):
    return "".join(line.format(now=level + 1, before=level) for level in range(50))


GROWING = {
    "aliases": SMALL + "params:\n  a0: &a0 [1]\n" + doubling("  a{now}: &a{now} [*a{before}, *a{before}]\n"),
    "merges": SMALL + "params:\n  a0: &a0 {k: 1}\n" + doubling("  a{now}: &a{now} {{<<: [*a{before}, *a{before}]}}\n"),
    "parameters": SMALL + "params:\n  a0: [1]\n" + doubling("  a{now}: [$a{before}, $a{before}]\n"),
    "blocks": HEAD + "layers: [B50]\nblocks:\n  B0: {layers: [relu]}\n"
    + doubling("  B{now}: {{layers: [B{before}, B{before}]}}\n"),
    "long text in aliases": SMALL + f"params: {{a: &a {'x' * 10**6}, b: [{'*a, ' * 10**5}]}}",
    "long text in a block": HEAD + f"blocks: {{B: {{layers: [relu: {{name: {'x' * 10**6}}}]}}}}\n"
    "layers: [B: {repeat: 19000}]",
    "brackets": HEAD + "layers: " + "[" * 10**6,
}  # fmt: skip


@pytest.mark.parametrize("name", GROWING)
def test_what_would_grow_without_bound_is_refused(check, name):
    assert {problem.rule for problem in check(GROWING[name])} == {"limit"}


def test_a_very_long_list_gets_one_short_message(check):
    (problem,) = check(HEAD + "layers: [reshape: {shape: [" + "a, " * 50_000 + "]}]")
    assert "more than 1,000 entries" in problem.message
    assert len(str(problem)) < 600


def test_the_check_stops_after_many_errors(check):
    problems = check(HEAD + "layers: [" + "rellu, " * 1000 + "]")
    assert [problem.rule for problem in problems] == ["unknown-kind"] * MAX_PROBLEMS + ["limit"]
