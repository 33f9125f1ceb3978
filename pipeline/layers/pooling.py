"""Windowed pools. Their canonical parameters are `window`, `ceil` and, for the average, `count_pad`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from pipeline.layers.deferred import np
from pipeline.layers.kind import Array, Kind, Misfit, Params, Shape, Tensors
from pipeline.layers.parameters import PAIR, Flag, Parameter
from pipeline.layers.window import DILATION, KERNEL, PAD, Window, planar, resolve_window


class Pool(Kind):
    parameters: tuple[Parameter, ...] = (
        KERNEL,
        Parameter("stride", PAIR, None, "The window's step: a number or [h, w]. Left out: the kernel."),
        PAD,
        DILATION,
        Parameter("ceil", Flag(), False, "Whether a last window may hang over the far edge."),
    )

    def resolve(self, params: Params, inputs: Sequence[Shape]) -> Params:
        window = resolve_window({**params, "stride": params["stride"] or params["kernel"]}, inputs[0])
        if any(pad >= window.span(side % 2) for side, pad in enumerate(window.pad)):
            raise Misfit(f"a pad of {max(window.pad)} leaves windows that hold nothing but padding", "pad")
        return {"window": window, "ceil": params["ceil"], "count_pad": params.get("count_pad", False)}

    def shape(self, params: Params, inputs: Sequence[Shape]) -> Shape:
        return params["window"].output(inputs[0], inputs[0][1], params["ceil"])


class MaxPool(Pool):
    name = "max_pool"
    summary = "The largest value in each window; padding never wins."

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        shape = self.shape(params, [inputs[0].shape])
        views = params["window"].views(inputs[0], shape, -np.inf)
        return reduce(np.maximum, (cells for _, _, cells in views)).reshape(shape)


class AvgPool(Pool):
    name = "avg_pool"
    summary = "The mean of each window."
    parameters = (*Pool.parameters, Parameter("count_pad", Flag(), True, "Whether padding counts in the divisor."))

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        window, shape = params["window"], self.shape(params, [inputs[0].shape])

        def totals(over: Window, x: Array) -> Array:
            return reduce(np.add, (cells for _, _, cells in over.views(x, shape, 0)))

        top, left, bottom, right = window.pad
        counted = np.ones((1, 1, *planar(inputs[0].shape)[2:]))
        counted = np.pad(counted, [(0, 0), (0, 0), (top, bottom), (left, right)], constant_values=params["count_pad"])
        return (totals(window, inputs[0]) / totals(replace(window, pad=(0, 0, 0, 0)), counted)).reshape(shape)


KINDS = (MaxPool(), AvgPool())
