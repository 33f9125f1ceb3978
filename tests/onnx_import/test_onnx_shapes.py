"""The batch, other free dimensions, and arithmetic on shapes."""

import numpy as np
import pytest
from onnx import helper
from onnx_support import Builder, assert_same, by_onnx_runtime, imported, kinds, random_inputs

import pipeline
from pipeline.errors import UsageError
from pipeline.formats.onnx import convert


def rows(g, x):
    return g.Shape(x, end=1)


def test_shape_arithmetic_becomes_batch(tmp_path):
    g = Builder()
    x = g.input("n", 5, 7, 2)
    y = g.Reshape(x, g.Concat(rows(g, x), [35, 2], axis=0))
    z = g.Reshape(x, g.Concat(g.Mul(rows(g, x), [5]), [14], axis=0))
    description = imported(g.save(tmp_path, y, z), rows=[1, 2, 5, 7])
    assert [layer["reshape"]["shape"] for layer in description["layers"]] == [["batch", 35, 2], [-1, 14]]


def test_token_repeated_for_each_row(tmp_path):
    g = Builder()
    x = g.input("n", 3, 4)
    token = g.Expand(g.weights(1, 1, 4), g.Concat(rows(g, x), [1, 1], axis=0))
    path = g.save(tmp_path, g.Concat(token, x, axis=1))
    description = imported(path)
    assert kinds(description) == ["constant", "expand", "concat"]
    inputs = random_inputs(description, rows=3)
    assert_same(pipeline.load(path, batch=2).run(inputs), by_onnx_runtime(path, inputs))


def branch_on_one_row(g, x):
    def branch(operator):
        nodes = [helper.make_node(operator, [x], [operator])]
        return helper.make_graph(nodes, operator, [], [helper.make_empty_tensor_value_info(operator)])

    return g.If(g.Equal(rows(g, x), [1]), then_branch=branch("Relu"), else_branch=branch("Neg"))


@pytest.mark.parametrize(
    "make",
    [
        lambda g, x: g.Reshape(x, [1, 4]),
        lambda g, x: g.Div(x, g.Cast(rows(g, x), to=1)),
        lambda g, x: g.Add(x, g.Cast(g.Unsqueeze(g.Range(0, g.Squeeze(rows(g, x)), 1), [1]), to=1)),
        branch_on_one_row,
    ],
)
def test_model_that_changes_with_its_rows_is_fixed_at_one_and_says_so(tmp_path, make):
    g = Builder()
    description = imported(g.save(tmp_path, make(g, g.input("n", 4))))
    assert description["inputs"]["x"]["shape"] == [1, 4]
    assert "batch is fixed at 1" in description["description"]


@pytest.mark.parametrize(("first", "written"), [(1, "batch"), ("batch", "batch"), (4, 4)])
def test_given_shape_fixes_free_dimensions_in_every_input(tmp_path, first, written):
    g = Builder()
    path = g.save(tmp_path, g.Add(g.input("n", 3, "h", "w"), g.input("n", 1, "h", "w", name="mask")))
    inputs = imported(path, {"x": [first, 3, 6, 8]})["inputs"]
    assert inputs == {"x": {"shape": [written, 3, 6, 8]}, "mask": {"shape": [written, 1, 6, 8]}}


def test_free_dimensions_are_never_guessed(tmp_path):
    g = Builder()
    with pytest.raises(pipeline.Error, match="--shape x=batch,3,h,w"):
        convert(g.save(tmp_path, g.Relu(g.input("n", 3, "h", "w"))))


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"y": [1, 3, 4]}, "inputs are 'x'"),
        ({"x": [1, 4, 4]}, "the model declares"),
        ({"x": [1, 3]}, "the model declares"),
        ({"x": [1, 3, 0]}, "above 0"),
        ({"x": [1, 3, "wide"]}, "above 0"),
    ],
)
def test_wrong_shape(tmp_path, shapes, message):
    g = Builder()
    with pytest.raises(UsageError, match=message):
        convert(g.save(tmp_path, g.Relu(g.input("n", 3, "w"))), shapes)


def test_outputs_that_need_no_work(tmp_path):
    g = Builder()
    x = g.input("n", 2)
    assert kinds(imported(g.save(tmp_path, g.Identity(x), g.Add(np.ones(3), 2.0)))) == ["identity", "constant"]
