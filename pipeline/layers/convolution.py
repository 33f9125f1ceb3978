"""Convolutions. Their canonical parameters are `out`, `groups`, `window`, `bias` and `method`."""

from collections.abc import Sequence

from pipeline.layers.deferred import np
from pipeline.layers.kind import Array, Kind, Misfit, Params, Shape, Tensors, TensorSpec, along, show
from pipeline.layers.parameters import BIAS, COUNT, REQUIRED, Either, ListOf, Parameter, Whole, Word
from pipeline.layers.window import DILATION, KERNEL, PAD, STRIDE, Window, pair, planar, resolve_window

OUT = Parameter("out", COUNT, REQUIRED, "Output channels.")
GROUPS = Parameter("groups", COUNT, 1, "Independent groups that the channels are split into.")
METHOD = Parameter(
    "method",
    Word(("auto", "direct", "im2col", "winograd")),
    "auto",
    "How it is computed. `winograd` needs a 3×3 kernel with stride, dilation and groups of 1.",
)


def suits_winograd(window: Window) -> bool:
    return (window.kernel, window.stride, window.dilation) == ((3, 3), (1, 1), (1, 1))


def _check_groups(params: Params, shape: Shape) -> None:
    groups = params["groups"]
    if shape[1] % groups:
        raise Misfit(f"{groups} groups do not divide the {shape[1]} channels of {{0}}, {show(shape)}", "groups")
    if params["out"] % groups:
        raise Misfit(f"{groups} groups do not divide the {params['out']} output channels", "groups")


def with_bias(params: Params, weight: TensorSpec) -> dict[str, TensorSpec]:
    return {"weight": weight} | ({"bias": TensorSpec((params["out"],), "shift")} if params["bias"] else {})


def _add_bias(y: Array, tensors: Tensors) -> Array:
    return y + along(tensors["bias"], [1], y.ndim) if "bias" in tensors else y


class Conv(Kind):
    name = "conv"
    summary = "Convolution, in one or two dimensions."
    parameters: tuple[Parameter, ...] = (OUT, KERNEL, STRIDE, PAD, DILATION, GROUPS, BIAS, METHOD)
    tensors_help = "`weight` [out, in/groups, kh, kw], `bias` [out]"

    def resolve(self, params: Params, inputs: Sequence[Shape]) -> Params:
        window = resolve_window(params, inputs[0])
        _check_groups(params, inputs[0])
        if params["method"] == "winograd" and (params["groups"] != 1 or not suits_winograd(window)):
            raise Misfit(
                f"winograd needs a 3×3 kernel with stride, dilation and groups of 1, but the kernel is "
                f"{show(window.kernel)}, the stride {show(window.stride)}, the dilation {show(window.dilation)} "
                f"and groups {params['groups']}",
                "method",
                rule="method",
            )
        return {"window": window} | {name: params[name] for name in ("out", "groups", "bias", "method")}

    def shape(self, params: Params, inputs: Sequence[Shape]) -> Shape:
        return params["window"].output(inputs[0], params["out"])

    def tensors(self, params: Params, inputs: Sequence[Shape]) -> dict[str, TensorSpec]:
        window, depth = params["window"], inputs[0][1] // params["groups"]
        shape = (params["out"], depth, *window.kernel[4 - len(inputs[0]) :])
        return with_bias(params, TensorSpec(shape, "matrix", depth * window.taps))

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        x, window, groups = inputs[0], params["window"], params["groups"]
        shape = self.shape(params, [x.shape])
        weight = tensors["weight"].reshape(groups, params["out"] // groups, -1, *window.kernel)
        y = sum(
            np.ascontiguousarray(weight[..., i, j]) @ cells.reshape(len(x), groups, weight.shape[2], -1)
            for i, j, cells in window.views(x, shape, 0)
        )
        return _add_bias(np.reshape(y, shape), tensors)


class DepthwiseConv(Conv):
    name = "depthwise_conv"
    summary = "Convolution of each channel on its own."
    parameters = (
        KERNEL,
        STRIDE,
        PAD,
        DILATION,
        Parameter("multiplier", COUNT, 1, "Output channels made from each input channel."),
        BIAS,
    )
    tensors_help = "`weight` [in × multiplier, 1, kh, kw], `bias` [in × multiplier]"

    def resolve(self, params: Params, inputs: Sequence[Shape]) -> Params:
        window, channels = resolve_window(params, inputs[0]), inputs[0][1]
        out = channels * params["multiplier"]
        return {"window": window, "out": out, "groups": channels, "bias": params["bias"], "method": "auto"}


class ConvTranspose(Kind):
    name = "conv_transpose"
    summary = "Transposed convolution. `pad` is cut from the output; `same` gives input × stride."
    parameters = (
        *(OUT, KERNEL, STRIDE, PAD, DILATION, GROUPS, BIAS),
        Parameter("output_pad", Either((Whole(0), ListOf(Whole(0), (1, 2)))), 0, "Cells added at the far edges."),
    )
    tensors_help = "`weight` [in, out/groups, kh, kw], `bias` [out]"

    def resolve(self, params: Params, inputs: Sequence[Shape]) -> Params:
        shape = inputs[0]
        window = resolve_window(params, shape, transposed=True)
        _check_groups(params, shape)
        extra, sizes = pair(params, "output_pad", shape, neutral=0), []
        for axis, size in enumerate(planar(shape)[2:]):
            full = (size - 1) * window.stride[axis] + window.span(axis)
            cut = full - window.pad[axis] - window.pad[axis + 2]
            sizes.append((size * window.stride[axis] if params["pad"] in ("same", "same_lower") else cut) + extra[axis])
        if min(sizes) < 1:
            raise Misfit(f"the padding leaves nothing of the output for {{0}}, {show(shape)}", "pad")
        return {"window": window, "size": tuple(sizes)} | {name: params[name] for name in ("out", "groups", "bias")}

    def shape(self, params: Params, inputs: Sequence[Shape]) -> Shape:
        return (inputs[0][0], params["out"], *params["size"][4 - len(inputs[0]) :])

    def tensors(self, params: Params, inputs: Sequence[Shape]) -> dict[str, TensorSpec]:
        window, channels, groups = params["window"], inputs[0][1], params["groups"]
        shape = (channels, params["out"] // groups, *window.kernel[4 - len(inputs[0]) :])
        overlap = max(1, window.taps // (window.stride[0] * window.stride[1]))
        return with_bias(params, TensorSpec(shape, "matrix", channels // groups * overlap))

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        window, groups = params["window"], params["groups"]
        rows, channels, height, width = planar(inputs[0].shape)
        x = inputs[0].reshape(rows, groups, channels // groups, -1)
        weight = tensors["weight"].reshape(groups, channels // groups, -1, *window.kernel)
        (down, across), (top, left) = params["size"], window.pad[:2]
        (step_y, step_x), (gap_y, gap_x) = window.stride, window.dilation
        room = (top + down + height * step_y + window.span(0), left + across + width * step_x + window.span(1))
        y = np.zeros((rows, params["out"], *room))
        for i, j in np.ndindex(window.kernel):
            cells = y[:, :, i * gap_y :: step_y, j * gap_x :: step_x][:, :, :height, :width]
            cells += (weight[..., i, j].swapaxes(1, 2) @ x).reshape(cells.shape)
        y = y[:, :, top : top + down, left : left + across]
        return _add_bias(y.reshape(self.shape(params, [inputs[0].shape])), tensors)


KINDS = (Conv(), DepthwiseConv(), ConvTranspose())
