"""Element-wise layers that read stored values for each channel, and the constant that others take as an operand."""

from collections.abc import Sequence

from pipeline.layers.deferred import np
from pipeline.layers.kind import Array, Kind, Params, Shape, Tensors, TensorSpec, along, require_channels
from pipeline.layers.parameters import COUNT, EPS, REQUIRED, Flag, ListOf, Number, Parameter

GAMMA = Parameter("gamma", Flag(), True, "Whether a `weight` tensor scales the result.")
BETA = Parameter("beta", Flag(), True, "Whether a `bias` tensor is added to the result.")


def gamma_and_beta(params: Params, shape: Shape) -> dict[str, TensorSpec]:
    gamma = {"weight": TensorSpec(shape, "gain")} if params["gamma"] else {}
    return gamma | ({"bias": TensorSpec(shape, "shift")} if params["beta"] else {})


def scale_and_shift(x: Array, tensors: Tensors, axes: Sequence[int] = (1,)) -> Array:
    if "weight" in tensors:
        x = x * along(tensors["weight"], axes, x.ndim)
    return x + along(tensors["bias"], axes, x.ndim) if "bias" in tensors else x


class Channelwise(Kind):
    def resolve(self, params: Params, inputs: Sequence[Shape]) -> Params:
        require_channels(inputs[0])
        return params


class BatchNorm(Channelwise):
    name = "batch_norm"
    summary = "Normalises each channel by its stored mean and variance."
    parameters = (EPS, GAMMA, BETA)
    tensors_help = "`running_mean`, `running_var`, `weight` (gamma), `bias` (beta), each [C]"

    def tensors(self, params: Params, inputs: Sequence[Shape]) -> dict[str, TensorSpec]:
        shape = inputs[0][1:2]
        statistics = {"running_mean": TensorSpec(shape, "shift"), "running_var": TensorSpec(shape, "variance")}
        return statistics | gamma_and_beta(params, shape)

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        mean, variance = (along(tensors[name], [1], inputs[0].ndim) for name in ("running_mean", "running_var"))
        return scale_and_shift((inputs[0] - mean) / np.sqrt(variance + params["eps"]), tensors)


class Scale(Channelwise):
    name = "scale"
    summary = "Multiplies each channel by a stored factor."
    parameters = (Parameter("bias", Flag(), False, "Whether a `bias` tensor is added."),)
    tensors_help = "`weight` [C], `bias` [C]"

    def tensors(self, params: Params, inputs: Sequence[Shape]) -> dict[str, TensorSpec]:
        return gamma_and_beta({"gamma": True, "beta": params["bias"]}, inputs[0][1:2])

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        return scale_and_shift(inputs[0], tensors)


class Prelu(Channelwise):
    name = "prelu"
    summary = "x, times a stored slope where it is negative."
    parameters = (Parameter("shared", Flag(), False, "Whether one slope serves every channel."),)
    tensors_help = "`weight` [C], or [1] if shared"

    def tensors(self, params: Params, inputs: Sequence[Shape]) -> dict[str, TensorSpec]:
        return {"weight": TensorSpec((1,) if params["shared"] else inputs[0][1:2], "shift")}

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        return np.where(inputs[0] < 0, scale_and_shift(inputs[0], tensors), inputs[0])


class Constant(Kind):
    name = "constant"
    summary = "A stored tensor, or one number, for other layers to take as an input. It reads no input itself."
    arity = (0, 0)
    parameters = (
        Parameter("shape", ListOf(COUNT), REQUIRED, "Its shape; axes of size 1 broadcast."),
        Parameter("value", Number(), None, "The number in every cell. Left out: the tensor `weight`."),
    )
    tensors_help = "`weight` [shape], unless `value` is given"

    def shape(self, params: Params, inputs: Sequence[Shape]) -> Shape:
        return tuple(params["shape"])

    def tensors(self, params: Params, inputs: Sequence[Shape]) -> dict[str, TensorSpec]:
        return {"weight": TensorSpec(tuple(params["shape"]), "gain")} if params["value"] is None else {}

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        return tensors["weight"] if tensors else np.full(params["shape"], params["value"], float)


KINDS = (BatchNorm(), Scale(), Prelu(), Constant())
