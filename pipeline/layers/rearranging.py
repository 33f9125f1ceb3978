"""Layers that only move values. Most are one `Shuffle`: split the axes, reorder them, and join them again."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from pipeline.layers.deferred import np
from pipeline.layers.kind import (
    Array,
    Kind,
    Misfit,
    Params,
    Shape,
    Tensors,
    require_channels,
    require_rank,
    resolve_axis,
    show,
)
from pipeline.layers.parameters import BATCH, COUNT, REQUIRED, Either, ListOf, Parameter, Whole, Word

BLOCK = Parameter("block", COUNT, REQUIRED, "The side of each square of cells.")
BLOCK_ORDER = Parameter(
    "order",
    Word(("crd", "dcr")),
    "crd",
    "Which varies slowest along the channels: the channel (`crd`, PyTorch) or the cell (`dcr`, TensorFlow).",
)


class Shuffle(NamedTuple):
    split: Shape
    order: tuple[int, ...]
    joined: Shape

    @property
    def is_reshape(self) -> bool:
        return self.order == tuple(sorted(self.order))

    @classmethod
    def reshape(cls, shape: Shape) -> "Shuffle":
        return cls(shape, tuple(range(len(shape))), shape)


class Shuffling(Kind):
    """The one canonical parameter is `shuffle`."""

    def shuffle(self, params: Params, shape: Shape) -> Shuffle:
        raise NotImplementedError

    def resolve(self, params: Params, inputs: Sequence[Shape]) -> Params:
        return {"shuffle": self.shuffle(params, inputs[0])}

    def shape(self, params: Params, inputs: Sequence[Shape]) -> Shape:
        return params["shuffle"].joined

    def keeps_rows(self, params: Params, inputs: Sequence[Shape]) -> bool:
        split, order, joined = params["shuffle"]
        return order[0] == 0 and inputs[0][0] == split[0] == joined[0]

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        split, order, joined = params["shuffle"]
        return inputs[0].reshape(split).transpose(order).reshape(joined)


class Flatten(Shuffling):
    name = "flatten"
    summary = "To [N, rest], in C, H, W order whatever the layout."

    def shuffle(self, params: Params, shape: Shape) -> Shuffle:
        return Shuffle.reshape((shape[0], math.prod(shape[1:])))


class Reshape(Shuffling):
    name = "reshape"
    summary = "The same values, in N, C, H, W order, under another shape."
    parameters = (
        Parameter(
            "shape",
            ListOf(Either((Whole(-1), BATCH))),
            REQUIRED,
            "The whole new shape. 0 keeps that axis; one -1 takes the rest.",
        ),
    )

    def shuffle(self, params: Params, shape: Shape) -> Shuffle:
        sizes = [shape[i] if size == 0 and i < len(shape) else size for i, size in enumerate(params["shape"])]
        if sizes.count(-1) == 1 and 0 not in sizes:
            sizes[sizes.index(-1)] = math.prod(shape) // -math.prod(sizes)
        if min(sizes) < 1 or math.prod(sizes) != math.prod(shape):
            message = f"{show(params['shape'])} cannot hold the {math.prod(shape)} values of {{0}}, {show(shape)}"
            raise Misfit(message, "shape")
        return Shuffle.reshape(tuple(sizes))


class Permute(Shuffling):
    name = "permute"
    summary = "Reorders the axes."
    parameters = (Parameter("axes", ListOf(Whole()), REQUIRED, "For each output axis, the input axis it takes."),)

    def shuffle(self, params: Params, shape: Shape) -> Shuffle:
        order = tuple(resolve_axis(axis, shape, "axes") for axis in params["axes"])
        if sorted(order) != list(range(len(shape))):
            raise Misfit(f"{show(params['axes'])} must name each axis of {{0}}, {show(shape)}, once", "axes")
        return Shuffle(shape, order, tuple(shape[axis] for axis in order))


class ChannelShuffle(Shuffling):
    name = "channel_shuffle"
    summary = "Interleaves groups of channels."
    parameters = (Parameter("groups", COUNT, REQUIRED, "Groups that the channels are split into."),)

    def shuffle(self, params: Params, shape: Shape) -> Shuffle:
        require_channels(shape)
        groups = params["groups"]
        if shape[1] % groups:
            raise Misfit(f"{groups} groups do not divide the {shape[1]} channels of {{0}}, {show(shape)}", "groups")
        return Shuffle((shape[0], groups, shape[1] // groups, *shape[2:]), (0, 2, 1, *range(3, len(shape) + 1)), shape)


class DepthToSpace(Shuffling):
    name = "depth_to_space"
    summary = "Spreads channels over squares of cells (pixel shuffle)."
    parameters = (BLOCK, BLOCK_ORDER)

    def shuffle(self, params: Params, shape: Shape) -> Shuffle:
        require_rank(shape, [4], "[N, C, H, W]")
        (n, c, h, w), b = shape, params["block"]
        if c % (b * b):
            raise Misfit(f"{b} × {b} does not divide the {c} channels of {{0}}, {show(shape)}", "block")
        c //= b * b
        if params["order"] == "crd":
            return Shuffle((n, c, b, b, h, w), (0, 1, 4, 2, 5, 3), (n, c, h * b, w * b))
        return Shuffle((n, b, b, c, h, w), (0, 3, 4, 1, 5, 2), (n, c, h * b, w * b))


class SpaceToDepth(Shuffling):
    name = "space_to_depth"
    summary = "Gathers squares of cells into channels (pixel unshuffle)."
    parameters = (BLOCK, BLOCK_ORDER)

    def shuffle(self, params: Params, shape: Shape) -> Shuffle:
        require_rank(shape, [4], "[N, C, H, W]")
        (n, c, h, w), b = shape, params["block"]
        if h % b or w % b:
            raise Misfit(f"{b} does not divide the height and width of {{0}}, {show(shape)}", "block")
        order = (0, 1, 3, 5, 2, 4) if params["order"] == "crd" else (0, 3, 5, 1, 2, 4)
        return Shuffle((n, c, h // b, b, w // b, b), order, (n, c * b * b, h // b, w // b))


class Expand(Kind):
    name = "expand"
    summary = "Repeats axes of size 1. Given a second input, it also takes that input's number of rows."
    arity = (1, 2)
    parameters = (
        Parameter("shape", ListOf(Either((Whole(0), BATCH))), REQUIRED, "The whole new shape. 0 keeps that axis."),
    )

    def resolve(self, params: Params, inputs: Sequence[Shape]) -> Params:
        shape, stated = inputs[0], params["shape"]
        sizes = [new or old for new, old in zip(stated, shape, strict=False)]
        if len(inputs) == 2:
            sizes[0] = inputs[1][0]
        if len(stated) != len(shape) or any(old not in (1, new) for old, new in zip(shape, sizes, strict=True)):
            raise Misfit(f"{{0}}, {show(shape)}, does not broadcast to {show(stated)}", "shape")
        return {"shape": tuple(sizes)}

    def shape(self, params: Params, inputs: Sequence[Shape]) -> Shape:
        return params["shape"]

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        return np.broadcast_to(inputs[0], params["shape"])


KINDS = (Flatten(), Reshape(), Permute(), ChannelShuffle(), DepthToSpace(), SpaceToDepth(), Expand())
