"""Layers that rescale values by statistics of their neighbours. Canonical parameters name the `axes` they span."""

from collections.abc import Sequence

from pipeline.layers.channelwise import BETA, GAMMA, Channelwise, gamma_and_beta, scale_and_shift
from pipeline.layers.deferred import np
from pipeline.layers.kind import (
    Array,
    Kind,
    Misfit,
    Params,
    Shape,
    Tensors,
    TensorSpec,
    require_channels,
    resolve_axes,
    show,
)
from pipeline.layers.parameters import AXES, COUNT, EPS, REQUIRED, Number, Parameter

AXIS = Parameter("axis", AXES, None, "The axis, or a list of axes, to work along. Only a 2-D input may leave it out.")


def _standardize(x: Array, axes: tuple[int, ...], eps: float) -> Array:
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


class AlongAxes(Kind):
    parameters: tuple[Parameter, ...] = (AXIS,)

    def resolve(self, params: Params, inputs: Sequence[Shape]) -> Params:
        others = {name: value for name, value in params.items() if name != "axis"}
        return others | {"axes": resolve_axes(params["axis"], inputs[0])}


class LogSoftmax(AlongAxes):
    name = "log_softmax"
    summary = "The logarithm of softmax."

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        x = inputs[0] - inputs[0].max(params["axes"], keepdims=True)
        return x - np.log(np.exp(x).sum(params["axes"], keepdims=True))


class Softmax(LogSoftmax):
    name = "softmax"
    summary = "exp(x), scaled to a sum of 1."

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        return np.exp(super().reference(params, inputs, tensors))


class LayerNorm(AlongAxes):
    name = "layer_norm"
    summary = "Normalises to mean 0 and variance 1 along an axis."
    parameters = (EPS, AXIS, GAMMA, BETA)
    tensors_help = "`weight`, `bias`, each shaped as the axes"

    def tensors(self, params: Params, inputs: Sequence[Shape]) -> dict[str, TensorSpec]:
        return gamma_and_beta(params, tuple(inputs[0][axis] for axis in params["axes"]))

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        return scale_and_shift(_standardize(inputs[0], params["axes"], params["eps"]), tensors, params["axes"])


class L2Norm(AlongAxes):
    name = "l2_norm"
    summary = "x / max(‖x‖, eps)."
    parameters = (
        Parameter("eps", Number(minimum=0), REQUIRED, "The least divisor: 1e-12 for PyTorch, 1e-6 for TensorFlow."),
        AXIS,
    )

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        length = np.sqrt(np.square(inputs[0]).sum(params["axes"], keepdims=True))
        return inputs[0] / np.maximum(length, params["eps"])


class GroupNorm(Kind):
    name = "group_norm"
    summary = "Normalises each group of channels of each row to mean 0 and variance 1."
    parameters: tuple[Parameter, ...] = (
        Parameter("groups", COUNT, REQUIRED, "Groups that the channels are split into."),
        *(EPS, GAMMA, BETA),
    )
    tensors_help = "`weight` [C], `bias` [C]"

    def resolve(self, params: Params, inputs: Sequence[Shape]) -> Params:
        shape = inputs[0]
        require_channels(shape)
        groups = params.get("groups", shape[1])
        if shape[1] % groups:
            raise Misfit(f"{groups} groups do not divide the {shape[1]} channels of {{0}}, {show(shape)}", "groups")
        return {**params, "groups": groups}

    def tensors(self, params: Params, inputs: Sequence[Shape]) -> dict[str, TensorSpec]:
        return gamma_and_beta(params, inputs[0][1:2])

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        x = inputs[0]
        y = _standardize(x.reshape(len(x), params["groups"], -1), (2,), params["eps"])
        return scale_and_shift(y.reshape(x.shape), tensors)


class InstanceNorm(GroupNorm):
    name = "instance_norm"
    summary = "Normalises each channel of each row to mean 0 and variance 1."
    parameters = (EPS, GAMMA, BETA)


class LocalResponseNorm(Channelwise):
    name = "local_response_norm"
    summary = "x / (k + alpha × the mean square of `size` neighbouring channels) to the beta, as ONNX defines it."
    parameters = (
        Parameter("size", COUNT, REQUIRED, "Channels in the neighbourhood. If even, the odd one comes after."),
        Parameter("alpha", Number(), 1e-4, "The factor on the mean square."),
        Parameter("beta", Number(), 0.75, "The exponent."),
        Parameter("k", Number(), 1.0, "Added before the exponent."),
    )

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        x, size = inputs[0], params["size"]
        near = [x[:, max(0, c - (size - 1) // 2) : c + size // 2 + 1] for c in range(x.shape[1])]
        squares = np.stack([np.square(channels).sum(1) for channels in near], 1)
        return x / (params["k"] + params["alpha"] / size * squares) ** params["beta"]


KINDS = (Softmax(), LogSoftmax(), LayerNorm(), GroupNorm(), InstanceNorm(), L2Norm(), LocalResponseNorm())
