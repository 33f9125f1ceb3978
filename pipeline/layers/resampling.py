"""Layers whose every output cell is looked up, axis by axis, in the input: padding and resizing."""

import math
from collections.abc import Sequence

from pipeline.layers.deferred import np
from pipeline.layers.kind import Array, Kind, Misfit, Params, Shape, Tensors, along, require_rank, show
from pipeline.layers.parameters import PAIR, Either, ListOf, Number, Parameter, Whole, Word
from pipeline.layers.window import CELLS, pair, stated_padding


class Pad(Kind):
    """The canonical parameters are `widths`, `mode` and `value`."""

    name = "pad"
    summary = "Adds cells at the edges."
    parameters = (
        Parameter("pad", CELLS, None, "A number, [h, w] or [top, left, bottom, right]. Give this or `widths`."),
        Parameter("widths", ListOf(ListOf(Whole(0), (2,))), None, "[before, after] for every axis of the input."),
        Parameter("mode", Word(("constant", "reflect", "edge", "wrap")), "constant", "Where the new values come from."),
        Parameter("value", Number(), 0.0, "The value of the new cells in `constant` mode."),
    )

    def resolve(self, params: Params, inputs: Sequence[Shape]) -> Params:
        shape, widths = inputs[0], params["widths"]
        if (widths is None) == (params["pad"] is None):
            raise Misfit("needs either `pad` or `widths`", rule="missing-parameter")
        if widths is None:
            require_rank(shape, (3, 4), "[N, C, H, W] or [N, C, L]")
            top, left, bottom, right = stated_padding(params, shape)
            widths = ((0, 0), (0, 0), *((top, bottom), (left, right))[4 - len(shape) :])
        if len(widths) != len(shape):
            raise Misfit(f"`widths` covers {len(widths)} axes, but {{0}} is {show(shape)}", "widths")
        return {"widths": tuple(map(tuple, widths)), "mode": params["mode"], "value": params["value"]}

    def shape(self, params: Params, inputs: Sequence[Shape]) -> Shape:
        return tuple(size + sum(width) for size, width in zip(inputs[0], params["widths"], strict=True))

    def keeps_rows(self, params: Params, inputs: Sequence[Shape]) -> bool:
        return not any(params["widths"][0])

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        fill = {"constant_values": params["value"]} if params["mode"] == "constant" else {}
        return np.pad(inputs[0], params["widths"], params["mode"], **fill)


class Resize(Kind):
    """The canonical parameters are `size` and `scale` for each axis after the channels, and the three modes."""

    name = "resize"
    summary = "Changes the height and width."
    parameters = (
        Parameter(
            "scale", Either((Number(0), ListOf(Number(0), (1, 2)))), None, "The factor, or [h, w]. Give this or `size`."
        ),
        Parameter("size", PAIR, None, "The new size, or [h, w]."),
        Parameter("mode", Word(("nearest", "linear")), "nearest", "How values between cells are made."),
        Parameter(
            "coordinates",
            Word(("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")),
            None,
            "How output cells map to input ones, as in ONNX. Left out, as in PyTorch: `asymmetric` for `nearest`, "
            "`half_pixel` for `linear`.",
        ),
        Parameter(
            "rounding",
            Word(("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")),
            "floor",
            "Which cell `nearest` takes.",
        ),
    )

    def resolve(self, params: Params, inputs: Sequence[Shape]) -> Params:
        shape = inputs[0]
        require_rank(shape, (3, 4), "[N, C, H, W] or [N, C, L]")
        if (params["scale"] is None) == (params["size"] is None):
            raise Misfit("needs either `scale` or `size`", rule="missing-parameter")
        if params["size"] is None:
            scale = pair(params, "scale", shape)[4 - len(shape) :]
            size = tuple(math.floor(min(old * factor, 2**63)) for old, factor in zip(shape[2:], scale, strict=True))
            if min(size) < 1:
                raise Misfit(f"a scale of {min(scale)} leaves nothing of {{0}}, {show(shape)}", "scale")
        else:
            size, scale = pair(params, "size", shape)[4 - len(shape) :], None
        coordinates = params["coordinates"] or ("asymmetric" if params["mode"] == "nearest" else "half_pixel")
        return {**params, "size": size, "scale": scale, "coordinates": coordinates}

    def shape(self, params: Params, inputs: Sequence[Shape]) -> Shape:
        return (*inputs[0][:2], *params["size"])

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        y = inputs[0]
        for axis in range(2, y.ndim):
            low, high, share = resize_sources(params, axis, y.shape[axis])
            share = along(share, [axis], y.ndim)
            y = y.take(low, axis) * (1 - share) + y.take(high, axis) * share if share.any() else y.take(low, axis)
        return y


def resize_positions(coordinates: str, old: int, new: int, scale: float | None) -> Array:
    """Where each new cell lies among the old ones; it may be beyond their ends."""
    # Kept as a fraction, so that a position that is exactly a cell does not round to the one before.
    wide, narrow = (old * scale, old) if scale else (new, old)
    cells = np.arange(new)
    centred = (cells + 0.5) * narrow / wide - 0.5
    return {
        "half_pixel": centred,
        "half_pixel_symmetric": centred + old / 2 * (1 - new / wide),
        "pytorch_half_pixel": centred * (new > 1),
        "align_corners": cells * (old - 1) / max(new - 1, 1),
        "asymmetric": cells * narrow / wide,
    }[coordinates]


def resize_sources(params: Params, axis: int, old: int) -> tuple[Array, Array, Array]:
    """For each new position along an axis: the two old ones it lies between, and the second one's share."""
    scale = params["scale"][axis - 2] if params["scale"] else None
    position = resize_positions(params["coordinates"], old, params["size"][axis - 2], scale).clip(0, old - 1)
    if params["mode"] == "nearest":
        position = {
            "floor": np.floor(position),
            "ceil": np.ceil(position),
            "round_prefer_floor": np.ceil(position - 0.5),
            "round_prefer_ceil": np.floor(position + 0.5),
        }[params["rounding"]]
    low = np.floor(position).astype(int)
    return low, np.ceil(position).astype(int), position - low


KINDS = (Pad(), Resize())
