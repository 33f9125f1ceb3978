"""Cancel the transposes around parts of a model that keep the channels last.

A part is a connected set of layers that can work in any order of the axes. It is turned channels-first when that
removes more transposes at its edge than it adds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pipeline.formats.onnx.building import channels_last, inverse, is_permuted, keeps_order, permute
from pipeline.formats.onnx.draft import Layer, Outputs, in_order, readers, rewrite
from pipeline.formats.onnx.rewrites.tidying import drop_needless
from pipeline.layers import KINDS
from pipeline.layers.elementwise import Function

Readers = Mapping[Layer, Sequence[Layer | None]]


def cancel_transposes(outputs: Outputs) -> Outputs:
    order, reading = in_order(outputs.values()), readers(outputs)
    turned: set[Layer] = set()
    cancelled: set[Layer] = set()
    savings = [(*_saving(part, reading), part) for part in _parts(order, reading)]
    for saving, transposes, part in sorted(savings, key=lambda each: -each[0]):
        # A transpose between two parts is saved only if just one of them turns.
        if saving > 0 and cancelled.isdisjoint(transposes):
            turned |= part
            cancelled |= transposes
    new: dict[Layer, Layer] = {}
    for old in order:
        current = replace(old, inputs=tuple(new[each] for each in old.inputs)) if old.inputs else old
        new[old] = _turn(current) if old in turned else current
    return rewrite({name: new[each] for name, each in outputs.items()}, drop_needless)


def _can_turn(x: Layer | None) -> bool:
    if x is None or x.rank < 3:
        return False
    return isinstance(KINDS.get(x.kind), Function) or "axis" in x.params or x.kind == "pad"


def _parts(order: Sequence[Layer], reading: Readers) -> list[set[Layer]]:
    parts: list[set[Layer]] = []
    left = set(filter(_can_turn, order))
    for first in order:
        part, reached = set(), [first]
        while reached:
            if (x := reached.pop()) in left:
                left.remove(x)
                part.add(x)
                reached += [*x.inputs, *filter(None, reading[x])]
        if part:
            parts.append(part)
    return parts


def _saving(part: set[Layer], reading: Readers) -> tuple[int, set[Layer]]:
    """How many transposes fewer there are once a part is turned, and those that go."""
    rank = next(iter(part)).rank
    last = channels_last(rank)
    first, is_image = inverse(last), rank == 4  # the caller's images may have either layout, at no cost
    gone, added = set(), 0
    for x in {each for member in part for each in member.inputs} - part:
        if not is_permuted(x, last):
            added += not (x.is_constant or keeps_order(x, first) or (is_image and x.kind == "input"))
        elif part.issuperset(reading[x]):
            gone.add(x)
    for x in part:
        outside = [each for each in reading[x] if each not in part]
        gone.update(each for each in outside if each and is_permuted(each, first))
        added += not keeps_order(x, first) and any(each not in gone and (each or not is_image) for each in outside)
    return len(gone) - added, gone


def _turn(y: Layer) -> Layer:
    last = channels_last(y.rank)
    first, params = inverse(last), dict(y.params)
    if y.kind == "pad":
        params["widths"] = [params["widths"][axis] for axis in first]
    elif isinstance(params.get("axis"), list):
        params["axis"] = sorted(last[axis] for axis in params["axis"])
    elif "axis" in params:
        params["axis"] = last[params["axis"]]
    inputs = tuple(permute(each, first) for each in y.inputs)
    return permute(Layer(y.kind, tuple(y.shape[axis] for axis in first), inputs, params, y.tensors, y.name), last)
