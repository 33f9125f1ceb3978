"""Convolutions and windowed pools."""

from typing import Any

from pipeline.formats.onnx.building import binary, reshape
from pipeline.formats.onnx.draft import Layer, constant, layer
from pipeline.formats.onnx.node import Node, converts
from pipeline.formats.onnx.refusal import Refusal
from pipeline.layers.kind import Array, show

AUTO_PADS = {"NOTSET": None, "VALID": "valid", "SAME_UPPER": "same", "SAME_LOWER": "same_lower"}


def _window(node: Node, kernel: list[int], most_dimensions: int) -> dict[str, Any]:
    count = node.x.rank - 2
    if not 1 <= count <= most_dimensions:
        raise Refusal(f"its input is {show(node.x.shape)}; windows of up to {most_dimensions} dimensions are supported")
    if (stated := node.attribute("kernel_shape", kernel)) != kernel:
        raise Refusal(f"`kernel_shape` is {show(stated)}, but the weights' kernel is {show(kernel)}")
    stride, dilation = node.attribute("strides", [1] * count), node.attribute("dilations", [1] * count)
    pads, automatic = node.attribute("pads", [0] * 2 * count), AUTO_PADS[node.choice("auto_pad", list(AUTO_PADS))]
    if {len(kernel), len(stride), len(dilation), len(pads) / 2} != {count}:
        raise Refusal(f"its kernel, `strides`, `dilations` or `pads` are not {count}-D, as its input is")
    if min(*kernel, *stride, *dilation) < 1 or min(pads) < 0:
        raise Refusal("its kernel, `strides` and `dilations` must be above 0, and `pads` not below")
    if automatic and any(pads):
        raise Refusal("has both `auto_pad` and `pads`")
    pad = automatic if automatic in ("same", "same_lower") else pads
    return {"kernel": kernel, "stride": stride, "pad": pad, "dilation": dilation}


def _tensors(node: Node) -> dict[str, Array]:
    stored = {"weight": node.stored("W"), "bias": node.stored("B")}
    return {role: array for role, array in stored.items() if array is not None}


@converts("Conv", to="`conv`, `depthwise_conv`", limits="1-D or 2-D; constant weights.")
def _conv(node: Node) -> Layer:
    x, tensors, groups = node.x, _tensors(node), node.attribute("group")
    out, _, *kernel = tensors["weight"].shape
    common = _window(node, kernel, 2)
    common |= {"bias": "bias" in tensors, "tensors": tensors, "name": node.layer_name}
    if groups == x.shape[1] > 1:
        return layer("depthwise_conv", x, multiplier=out // groups, **common)
    return layer("conv", x, out=out, groups=groups, **common)


@converts("ConvTranspose", to="`conv_transpose`", limits="1-D or 2-D; constant weights.")
def _conv_transpose(node: Node) -> Layer:
    x, tensors, groups = node.x, _tensors(node), node.attribute("group")
    _, depth, *kernel = tensors["weight"].shape
    window, count = _window(node, kernel, 2), len(kernel)
    extra, wanted = node.attribute("output_padding", [0] * count), node.attribute("output_shape")
    if wanted is None and isinstance(window["pad"], str):
        wanted = [size * stride for size, stride in zip(x.shape[2:], window["stride"], strict=True)]
    pads = window["pad"] if wanted is None else _pads_for(wanted, x, window, extra)

    # A negative pad adds cells that no weight reaches, which hold the bias alone.
    extra = [cells + max(-pad, 0) for cells, pad in zip(extra, pads[count:], strict=True)]
    leading = [[0, 0], [0, 0], *([max(-pad, 0), 0] for pad in pads[:count])]
    late_bias = tensors.pop("bias", None) if any(map(any, leading)) else None
    window |= {"pad": [max(pad, 0) for pad in pads], "output_pad": extra, "bias": "bias" in tensors}
    y = layer("conv_transpose", x, tensors=tensors, name=node.layer_name, out=depth * groups, groups=groups, **window)
    if any(map(any, leading)):
        y = layer("pad", y, widths=leading)
    return y if late_bias is None else binary("add", y, constant(late_bias.reshape(-1, *(1,) * count)))


def _pads_for(wanted: list[int], x: Layer, window: dict[str, Any], extra: list[int]) -> list[int]:
    """The specification's rule for the pads that give a transposed convolution a wanted size."""
    axes = zip(x.shape[2:], window["kernel"], window["stride"], window["dilation"], extra, wanted, strict=True)
    totals = [stride * (size - 1) + more + (taps - 1) * gap + 1 - new for size, taps, stride, gap, more, new in axes]
    smaller, larger = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return smaller + larger if window["pad"] == "same" else larger + smaller


@converts("MaxPool", "AveragePool", to="`max_pool`, `avg_pool`", limits="Up to 3-D; no `Indices` output.")
def _pool(node: Node) -> Layer:
    x, window = node.x, _window(node, node.attribute("kernel_shape"), 3)
    # With `auto_pad`, the specification's sizes are the same in either mode.
    params: dict[str, Any] = {"ceil": bool(node.attribute("ceil_mode")) and node.attribute("auto_pad") == "NOTSET"}
    if node.operator == "MaxPool":
        kind = "max_pool"
        node.without_effect("storage_order")  # it concerns `Indices`
    else:
        kind = "avg_pool"
        params["count_pad"] = bool(node.attribute("count_include_pad")) or window["pad"] == [0] * 2 * (x.rank - 2)
    if x.rank < 5:
        return layer(kind, x, **window, **params)

    # A box is separable: pool each plane, then along the depth.
    (rows, channels, depth, *plane), pad = x.shape, window.pop("pad")
    across = {name: sizes[1:] for name, sizes in window.items()}
    across["pad"] = pad if isinstance(pad, str) else pad[1:3] + pad[4:]
    down: dict[str, Any] = {name: [sizes[0], 1] for name, sizes in window.items()}
    down["pad"] = pad if isinstance(pad, str) else [pad[0], 0, pad[3], 0]
    y = layer(kind, reshape(x, (rows, channels * depth, *plane)), **across, **params)
    height, width = y.shape[2:]
    y = layer(kind, reshape(y, (rows, channels, depth, height * width)), **down, **params)
    y = reshape(y, (*y.shape[:3], height, width))
    if params["ceil"] and node.attribute("count_include_pad") and _overhangs(x, y, window, pad):
        raise Refusal("`count_include_pad` with a 3-D window over the edge is ambiguous: runtimes disagree on it")
    return y


def _overhangs(x: Layer, y: Layer, window: dict[str, Any], pads: list[int]) -> bool:
    axes = enumerate(zip(y.shape[2:], window["stride"], window["kernel"], window["dilation"], strict=True))
    return any(
        (count - 1) * stride + (taps - 1) * gap >= x.shape[axis + 2] + pads[axis] + pads[axis + 3]
        for axis, (count, stride, taps, gap) in axes
    )
