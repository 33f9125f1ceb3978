"""Operators with drawn attributes, in old and new opsets, against ONNX Runtime; and values worked out by hand."""

import random

import numpy as np
import pytest
from onnx import TensorProto
from onnx_support import EVERYTHING, Builder, assert_same, by_device, by_reference, imported, kinds

from pipeline.formats.onnx import convert

FAR = 2**63 - 1


def window(draw, count):
    """ONNX Runtime departs from the specification for `same` with a stride above the kernel, or with dilation."""
    kernel = [draw.randint(1, 3) for _ in range(count)]
    if draw.random() < 0.3:
        padding = {"auto_pad": draw.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    else:
        padding = {"pads": [draw.randrange(taps) for taps in kernel * 2]}
        padding["dilations"] = [draw.randint(1, 2) for _ in kernel]
    strides = [draw.randint(1, taps if "auto_pad" in padding else 3) for taps in kernel]
    return {"kernel_shape": kernel, "strides": strides, **padding}


def image(graph, draw, channels, count):
    return graph.input("n", channels, *(draw.randint(5, 9) for _ in range(count)))


def conv(graph, draw):
    count, groups, depth, each = draw.randint(1, 2), draw.randint(1, 3), draw.randint(1, 2), draw.randint(1, 2)
    attributes, bias = window(draw, count), [graph.weights(groups * each)] * draw.randint(0, 1)
    weight = graph.weights(groups * each, depth, *attributes["kernel_shape"])
    return graph.Conv(image(graph, draw, groups * depth, count), weight, *bias, group=groups, **attributes)


def conv_transpose(graph, draw):
    count, groups = draw.randint(1, 2), draw.randint(1, 2)
    attributes = window(draw, count)
    if "pads" in attributes:
        attributes["output_padding"] = [draw.randrange(stride) for stride in attributes["strides"]]
    stored = graph.weights(2 * groups, 3, *attributes["kernel_shape"]), graph.weights(3 * groups)
    return graph.ConvTranspose(image(graph, draw, 2 * groups, count), *stored, group=groups, **attributes)


def pool(graph, draw):
    count, average = draw.randint(1, 2), draw.random() < 0.5
    attributes = window(draw, count)
    if graph.opset < (19 if average else 10):
        attributes.pop("dilations", None)
    if graph.opset >= 10 and "pads" in attributes:
        attributes["ceil_mode"] = draw.randint(0, 1)
    x = image(graph, draw, 2, count)
    if average:
        return graph.AveragePool(x, count_include_pad=draw.randint(0, 1), **attributes)
    return graph.MaxPool(x, **attributes)


def resize(graph, draw):
    x, mode = graph.input("n", 2, 4, 8), draw.choice(["nearest", "linear"])
    if graph.opset < 11:
        scales = [1.0, 1.0, draw.choice([1, 1.5, 2]), draw.choice([1.25, 3])]
        return (graph.Upsample if graph.opset == 9 else graph.Resize)(x, scales, mode=mode)
    scales = [1.0, 1.0, draw.choice([0.5, 1, 1.5, 2]), draw.choice([0.25, 0.75, 1.25, 3])]
    return graph.Resize(
        *(x, np.zeros(0), scales),
        mode=draw.choice([mode, mode, "cubic"]),
        coordinate_transformation_mode=draw.choice(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]),
        nearest_mode=draw.choice(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
    )


def slice_(graph, draw):
    x, axes = graph.input("n", 6, 7), draw.choice([[1], [-1], [2, 1]])
    early, late = ([draw.choice(ends) for _ in axes] for ends in ([-FAR, -50, -5, 0, 1], [-2, 4, 6, 7, 50, FAR]))
    if graph.opset < 10:
        return graph.Slice(x, starts=early, ends=late, axes=axes)
    step = draw.choice([-2, -1, 1, 2])
    return graph.Slice(x, *((early, late) if step > 0 else (late, early)), axes, [step] * len(axes))


def pad(graph, draw):
    x, mode = graph.input("n", 4, 4, 5), draw.choice(["constant", "reflect", "edge"])
    pads = [draw.randint(-(mode == "constant"), 2) if axis % 4 else 0 for axis in range(8)]
    value = draw.choice([0.0, 1.5, -np.inf])
    return graph.Pad(x, pads=pads, mode=mode, value=value) if graph.opset < 11 else graph.Pad(x, pads, value, mode=mode)


def reduction(graph, draw):
    name = draw.choice(["Mean", "Sum", "Max", "Min", "L1", "L2", "LogSumExp", "SumSquare"])
    reduce, x, axes = (
        getattr(graph, f"Reduce{name}"),
        graph.input("n", 3, 4, 5),
        draw.sample(range(4), draw.randint(1, 4)),
    )
    if graph.opset < (13 if name == "Sum" else 18):
        return reduce(x, axes=axes, keepdims=draw.randint(0, 1))
    return reduce(x, axes, keepdims=draw.randint(0, 1))


def softmax(graph, draw):
    axis = draw.choice([{}, *({"axis": axis} for axis in range(3))])
    return draw.choice([graph.Softmax, graph.LogSoftmax])(graph.input("n", 3, 4), **axis)


def arithmetic(graph, draw):
    operand = draw.choice([2.0, -1.0, graph.weights(5), graph.weights(3, 1, 1), graph.weights(1, 1, 3, 4, 1)])
    operands = draw.sample([graph.input("n", 3, 4, 5), operand], 2)
    return getattr(graph, draw.choice(["Add", "Sub", "Mul", "Div", "Max", "Min"]))(*operands)


def gather(graph, draw):
    indices = np.reshape([draw.randint(-5, 4) for _ in range(6)], draw.choice([(6,), (2, 3)]))
    return graph.Gather(graph.input("n", 5, 5), draw.choice([indices, -1, 2]), axis=draw.randint(1, 2))


MAKERS = [conv, conv_transpose, pool, resize, slice_, pad, reduction, softmax, arithmetic, gather]


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("opset", [9, 10, 11, 13, 19, 22])
def test_drawn_attributes(tmp_path, make, opset):
    for seed in range(60 if EVERYTHING else 6):
        graph = Builder(opset, seed)
        path = graph.save(tmp_path, make(graph, random.Random(opset * 1000 + seed)))
        assert imported(path)["inputs"]["x"]["shape"][0] == "batch"


def result(tmp_path, graph, y, x, run=by_reference):
    return run(*convert(graph.save(tmp_path, y)), {"x": np.asarray(x, np.float32)})[y]


@pytest.mark.parametrize("run", [by_reference, by_device])
def test_resize_uses_the_stated_scale_not_the_ratio_of_sizes(tmp_path, run):
    graph = Builder(19)
    y = graph.Resize(graph.input(1, 1, 1, 4), "", [1, 1, 1, 0.6], mode="linear")
    np.testing.assert_allclose(result(tmp_path, graph, y, [[[[0, 10, 20, 30]]]], run), [[[[10 / 3, 20]]]], 1e-6)


@pytest.mark.parametrize("run", [by_reference, by_device])
@pytest.mark.parametrize(("opset", "share"), [(11, 0.25), (13, 0.5)])
def test_softmax_has_the_default_axis_of_its_opset(tmp_path, run, opset, share):
    graph = Builder(opset)
    y = result(tmp_path, graph, graph.Softmax(graph.input(1, 2, 2)), np.zeros((1, 2, 2)), run)
    np.testing.assert_allclose(y, np.full((1, 2, 2), share), 1e-6)


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
def test_same_with_a_stride_above_the_kernel_pads_nothing(tmp_path, mode):
    graph = Builder()
    y = graph.Conv(graph.input(1, 1, 8), np.ones((1, 1, 1)), strides=[4], auto_pad=mode)
    assert result(tmp_path, graph, y, [[np.arange(8)]]).tolist() == [[[0, 4]]]


@pytest.mark.parametrize("run", [by_reference, by_device])
def test_mask_of_infinities(tmp_path, run):
    graph = Builder()
    y = graph.Softmax(graph.Add(graph.input(2, 2), [[0, -np.inf], [0, 0]]))
    np.testing.assert_allclose(result(tmp_path, graph, y, np.ones((2, 2)), run), [[1, 0], [0.5, 0.5]], atol=1e-7)


def test_bytes_may_be_moved_and_cast(tmp_path):
    graph = Builder()
    x = graph.Transpose(graph.input("n", 2, 2, 3, element=TensorProto.UINT8), perm=[0, 3, 1, 2])
    y = graph.Div(graph.Cast(x, to=TensorProto.FLOAT), 255.0)
    description, weights = convert(graph.save(tmp_path, y))
    photo = np.arange(12, dtype=np.uint8).reshape(1, 2, 2, 3)
    assert kinds(description) == ["affine"]
    assert_same(by_reference(description, weights, {"x": photo}), {y: photo.transpose(0, 3, 1, 2) / 255})


def test_half_precision_model_is_stored_as_float32(tmp_path):
    graph = Builder()
    y = graph.MatMul(graph.input(1, 2, element=TensorProto.FLOAT16), np.float16([[1, 2], [3, 4]]))
    assert [array.dtype for array in convert(graph.save(tmp_path, y))[1].values()] == [np.float32]
    assert result(tmp_path, graph, y, [[1, 10]]).tolist() == [[31, 42]]
