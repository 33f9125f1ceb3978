"""The layer shapes that Arm Compute Library tests with, and grouped and batch-norm rows that it lacks."""

import json
import math
from pathlib import Path

import pytest

from pipeline.graph.reference import relative_error
from tests.engine.bounds import PROMISE
from tests.engine.harness import Network, side_by_side

MOST_VALUES = 8_000_000  # in the inputs of one network
MOST_ROWS = 24


def grouped(shape, out, groups, kernel, **params):
    return {"input": shape, "op": "conv", "args": {"out": out, "groups": groups, "kernel": kernel, **params}}


def batch_norm(shape, **params):
    return {"input": shape, "op": "batch_norm", "args": {"eps": 1e-3, **params}}


ROWS = [
    *json.loads((Path(__file__).parents[1] / "data/acl-shapes.json").read_text())["cases"],
    grouped([1, 96, 27, 27], 256, 2, 5, pad=2),
    grouped([2, 128, 14, 14], 128, 32, 3, pad=1),
    grouped([3, 15, 11, 9], 21, 3, [3, 2], stride=[2, 1], pad=[0, 1, 2, 0]),
    grouped([1, 240, 7, 7], 60, 3, 1),
    grouped([2, 34, 9, 13], 2, 2, 3, dilation=[2, 3], pad="same"),
    grouped([1, 14, 5, 5], 35, 7, 5, bias=False),
    batch_norm([1, 1, 1, 1]),
    batch_norm([2, 3, 33, 35], gamma=False),
    batch_norm([1, 257, 3, 1], beta=False),
    batch_norm([4, 64, 17, 16], gamma=False, beta=False),
    batch_norm([5, 19, 31]),
    batch_norm([7, 1001]),
]


def batches(rows):
    batch = []
    for row in rows:
        values = sum(math.prod(each["input"]) for each in (*batch, row))
        if batch and (values > MOST_VALUES or len(batch) == MOST_ROWS):
            yield batch
            batch = []
        batch.append(row)
    yield batch


def network_of(rows, method):
    layers = [{row["op"]: row["args"] | ({"method": method} if row["op"] == "conv" else {})} for row in rows]
    return Network(side_by_side([([row["input"]], [layer]) for row, layer in zip(rows, layers, strict=True)]))


def is_depthwise(row):
    return row["args"].get("groups") == row["input"][1] == row["args"].get("out")


# A depthwise layer also has a kernel of its own, which is used when no method is named.
RUNS = [
    *((rows, ["direct", "im2col"]) for rows in batches(row for row in ROWS if not is_depthwise(row))),
    *((rows, ["direct", "im2col", "auto"]) for rows in batches(filter(is_depthwise, ROWS))),
]


@pytest.mark.parametrize(("rows", "methods"), RUNS)
def test_every_row_by_every_method(rows, methods):
    expected = network_of(rows, "direct").expected
    for method in methods:
        results = network_of(rows, method).run_once()
        for row, (name, reference) in zip(rows, expected.items(), strict=True):
            assert results[name].shape == tuple(row.get("output", reference.shape))
            assert relative_error(results[name], reference) <= PROMISE, f"{row} by {method}"
