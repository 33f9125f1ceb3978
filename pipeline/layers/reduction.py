"""Layers that collapse axes. Their canonical parameters are `axes`, `keep` and, for the two that pick, `last`."""

from collections.abc import Sequence

from pipeline.layers.deferred import np
from pipeline.layers.kind import Array, Kind, Misfit, Params, Shape, Tensors, resolve_axes, show
from pipeline.layers.normalization import AXIS, AlongAxes
from pipeline.layers.parameters import Flag, Parameter, Whole

KEEP = Parameter("keep", Flag(), False, "Whether the collapsed axes stay, with size 1.")


class Reduction(AlongAxes):
    parameters: tuple[Parameter, ...] = (AXIS, KEEP)

    def __init__(self, name: str, summary: str, operation: str) -> None:
        self.name, self.summary, self.operation = name, summary, operation

    def shape(self, params: Params, inputs: Sequence[Shape]) -> Shape:
        if params["keep"]:
            return tuple(1 if axis in params["axes"] else size for axis, size in enumerate(inputs[0]))
        return tuple(size for axis, size in enumerate(inputs[0]) if axis not in params["axes"]) or (1,)

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        y = getattr(np, self.operation)(inputs[0], params["axes"])
        return np.reshape(y, self.shape(params, [inputs[0].shape]))


class GlobalPool(Reduction):
    parameters = ()

    def resolve(self, params: Params, inputs: Sequence[Shape]) -> Params:
        shape = inputs[0]
        if len(shape) < 3:
            raise Misfit(f"needs an input with axes after the channels, but {{0}} is {show(shape)}")
        return {"axes": resolve_axes(range(2, len(shape)), shape), "keep": True}


class Pick(Reduction):
    parameters = (
        Parameter("axis", Whole(), None, "The axis to search. Only a 2-D input may leave it out."),
        KEEP,
        Parameter("last", Flag(), False, "Whether the last of equal values wins, not the first."),
    )

    def resolve(self, params: Params, inputs: Sequence[Shape]) -> Params:
        params = super().resolve(params, inputs)
        if (size := inputs[0][params["axes"][0]]) > 2**24:
            raise Misfit(f"positions are float32 numbers, exact up to {2**24}, but the axis has {size}", "axis")
        return params

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        x, (axis,), pick = inputs[0], params["axes"], getattr(np, self.operation)
        y = x.shape[axis] - 1 - pick(np.flip(x, axis), axis) if params["last"] else pick(x, axis)
        return np.reshape(y, self.shape(params, [x.shape])).astype(float)


KINDS: tuple[Kind, ...] = (
    GlobalPool("global_avg_pool", "The mean of each channel, as [N, C, 1, 1].", "mean"),
    GlobalPool("global_max_pool", "The largest value of each channel, as [N, C, 1, 1].", "max"),
    Reduction("mean", "The mean along axes.", "mean"),
    Reduction("sum", "The sum along axes.", "sum"),
    Reduction("max", "The largest value along axes.", "max"),
    Reduction("min", "The smallest value along axes.", "min"),
    Pick("argmax", "The position of the largest value, always stored as float32.", "argmax"),
    Pick("argmin", "The position of the smallest value, always stored as float32.", "argmin"),
)
