"""Layers that cut tensors apart along an axis, or put them together."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from pipeline.layers.deferred import np
from pipeline.layers.kind import Array, Kind, Misfit, Params, Shape, Tensors, resolve_axis, show
from pipeline.layers.parameters import COUNT, REQUIRED, ListOf, Parameter, Whole

AXIS = Parameter("axis", Whole(), 1, "The axis to work along.")


class Slice(Kind):
    """The canonical parameters are `axis` and `cells`, a range."""

    name = "slice"
    summary = "Part of one axis, as Python's begin:end:step."
    parameters: tuple[Parameter, ...] = (
        Parameter("axis", Whole(), None, "The axis to cut. Only a 2-D input may leave it out."),
        Parameter("begin", Whole(), None, "The first position; negative counts from the end. Left out: the edge."),
        Parameter("end", Whole(), None, "The position after the last. Left out: the edge."),
        Parameter("step", Whole(), 1, "The distance between positions; negative runs backwards."),
    )

    def resolve(self, params: Params, inputs: Sequence[Shape]) -> Params:
        axis = resolve_axis(params["axis"], inputs[0])
        if params["step"] == 0:
            raise Misfit("`step` cannot be 0", "step", rule="value")
        cells = range(inputs[0][axis])[params["begin"] : params["end"] : params["step"]]
        if not cells:
            raise Misfit(f"takes nothing from axis {axis} of {{0}}, {show(inputs[0])}", "begin")
        return {"axis": axis, "cells": cells}

    def shape(self, params: Params, inputs: Sequence[Shape]) -> Shape:
        return tuple(len(params["cells"]) if axis == params["axis"] else size for axis, size in enumerate(inputs[0]))

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        return inputs[0].take(params["cells"], params["axis"])


class Split(Kind):
    """Never reaches the graph: it expands to one `slice` for each of its canonical `parts`."""

    name = "split"
    summary = "Cuts one axis into parts, named `<name>.0`, `<name>.1`, …"
    parameters = (AXIS, Parameter("sizes", ListOf(COUNT), REQUIRED, "The size of each part."))

    def resolve(self, params: Params, inputs: Sequence[Shape]) -> Params:
        axis, sizes = resolve_axis(params["axis"], inputs[0]), params["sizes"]
        if sum(sizes) != inputs[0][axis]:
            raise Misfit(f"the sizes add up to {sum(sizes)}, but axis {axis} of {{0}} has {inputs[0][axis]}", "sizes")
        return {"parts": tuple({"axis": axis, "cells": range(*ends)} for ends in pairwise(accumulate([0, *sizes])))}


def _require_alike(inputs: Sequence[Shape], but: int | None) -> None:
    def rest(shape: Shape) -> list[int]:
        return [0 if axis == but else size for axis, size in enumerate(shape)]

    for index, shape in enumerate(inputs):
        if rest(shape) != rest(inputs[0]):
            allowed = "" if but is None else f"; only axis {but} may differ"
            raise Misfit(f"{{0}} is {show(inputs[0])} but {{{index}}} is {show(shape)}{allowed}", "from")


class Concat(Kind):
    name = "concat"
    summary = "Joins its inputs along an axis."
    arity = (1, None)
    parameters = (AXIS,)

    def resolve(self, params: Params, inputs: Sequence[Shape]) -> Params:
        axis = resolve_axis(params["axis"], inputs[0])
        _require_alike(inputs, but=axis)
        return {"axis": axis}

    def shape(self, params: Params, inputs: Sequence[Shape]) -> Shape:
        axis = params["axis"]
        return (*inputs[0][:axis], sum(shape[axis] for shape in inputs), *inputs[0][axis + 1 :])

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        return np.concatenate(inputs, params["axis"])


class Stack(Kind):
    name = "stack"
    summary = "Joins inputs of one shape along a new axis."
    arity = (1, None)
    parameters = (Parameter("axis", Whole(), REQUIRED, "Where the new axis goes."),)

    def resolve(self, params: Params, inputs: Sequence[Shape]) -> Params:
        _require_alike(inputs, but=None)
        return {"axis": resolve_axis(params["axis"], inputs[0], rank=len(inputs[0]) + 1)}

    def shape(self, params: Params, inputs: Sequence[Shape]) -> Shape:
        return (*inputs[0][: params["axis"]], len(inputs), *inputs[0][params["axis"] :])

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        return np.stack(inputs, params["axis"])


KINDS = (Slice(), Split(), Concat(), Stack())
