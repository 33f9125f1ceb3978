"""One ONNX node as its converter sees it, and the table of converters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import onnx
from onnx import AttributeProto

from pipeline.formats.onnx.building import short
from pipeline.formats.onnx.draft import Layer
from pipeline.formats.onnx.refusal import Refusal
from pipeline.layers.kind import Array, show


class Node:
    """Notes which attributes were read: one that the converter never looked at makes the node unsupported."""

    def __init__(self, proto: onnx.NodeProto, schema: onnx.defs.OpSchema, inputs: Sequence[Layer | None]) -> None:
        self.proto, self.schema, self.given = proto, schema, inputs
        self.operator, self.version = proto.op_type, schema.since_version
        self._stated = {attribute.name: attribute for attribute in proto.attribute}
        self.unread = set(self._stated)

    @property
    def inputs(self) -> list[Layer]:
        return [each for each in self.given if each is not None]

    @property
    def x(self) -> Layer:
        return self.inputs[0]

    def input(self, index: int) -> Layer | None:
        return self.given[index] if index < len(self.given) else None

    @property
    def layer_name(self) -> str:
        """The name of its weights or, if PyTorch made that up, of its module: /layer1/layer1.0/conv1/Conv."""
        if not self.inputs[1].name.startswith("onnx::"):
            return self.inputs[1].name
        parts = self.proto.name.split("/")
        return ".".join(part for part, following in pairwise(parts) if not following.startswith(f"{part}."))

    def attribute(self, name: str, otherwise: Any = None) -> Any:
        """Its stated value, else the default of this opset, else `otherwise`."""
        self.unread.discard(name)
        attribute = self._stated.get(name)
        if attribute is None and name in self.schema.attributes:
            attribute = self.schema.attributes[name].default_value
        if attribute is None or attribute.type == AttributeProto.UNDEFINED:
            return otherwise
        value = onnx.helper.get_attribute_value(attribute)
        if attribute.type == AttributeProto.STRING:
            return value.decode(errors="replace")
        return short(value) if attribute.type == AttributeProto.FLOAT else value

    def choice(self, name: str, choices: Sequence[Any], otherwise: Any = None) -> Any:
        if (value := self.attribute(name, otherwise)) not in choices:
            raise Refusal(f"`{name}` is {value!r}; supported: {', '.join(map(str, choices))}")
        return value

    def without_effect(self, *names: str) -> None:
        """Attributes that cannot change the result of the node as it is converted."""
        self.unread.difference_update(names)

    def stored(self, name: str) -> Array | None:
        """An input that must be constant, by its name in the specification."""
        names = [each.name for each in self.schema.inputs]
        given = self.input(names.index(name)) if name in names else None
        if given is not None and not given.is_constant:
            raise Refusal(f"`{name}` is only known at run time; it must be a constant")
        return None if given is None else given.value

    def numbers(self, name: str) -> list[Any]:
        """A list that is an attribute in some opsets and an input in others. Empty if left out."""
        stored = self.stored(name)
        return list(self.attribute(name, [])) if stored is None else stored.ravel().tolist()

    def axis(self, axis: int, rank: int | None = None) -> int:
        rank = self.x.rank if rank is None else rank
        if not -rank <= axis < rank:
            raise Refusal(f"there is no axis {axis}: its input is {show(self.x.shape)}")
        return axis % rank

    def axes(self, rank: int | None = None) -> list[int]:
        axes = [self.axis(axis, rank) for axis in self.numbers("axes")]
        if len(set(axes)) < len(axes):
            raise Refusal(f"an axis is named twice in {show(axes)}")
        return axes


Converter = Callable[[Node], Layer | Sequence[Layer]]


@dataclass(frozen=True)
class Operator:
    convert: Converter
    becomes: str  # these two are the columns of the manual's table
    limits: str
    moves: bool  # whether it only moves values, and so is right for integers too


OPERATORS: dict[str, Operator] = {}


def converts(*names: str, to: str, limits: str = "", moves: bool = False) -> Callable[[Converter], Converter]:
    def register(convert: Converter) -> Converter:
        OPERATORS.update(dict.fromkeys(names, Operator(convert, to, limits, moves)))
        return convert

    return register
