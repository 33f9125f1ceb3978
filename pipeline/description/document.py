"""A description as plain data whose lists and mappings remember where each entry was written."""

import os
from collections.abc import Mapping
from typing import Any

from pipeline.description.diagnostics import Stop, as_text
from pipeline.description.limits import MAX_DEPTH, MAX_VALUES, size_of
from pipeline.description.model import Position


class Map(dict[str, Any]):
    __slots__ = ("at", "key_at")

    def __init__(self) -> None:
        self.at: dict[str, Position] = {}
        self.key_at: dict[str, Position] = {}

    def put(self, key: str, value: Any, at: Position, key_at: Position | None = None) -> None:
        self[key], self.at[key], self.key_at[key] = value, at, key_at or at

    def overlaid(self, other: "Map") -> "Map":
        merged = Map()
        for source in (self, other):
            merged.update(source)
            merged.at.update(source.at)
            merged.key_at.update(source.key_at)
        return merged


class Items(list[Any]):
    __slots__ = ("at",)

    def __init__(self) -> None:
        self.at: list[Position] = []

    def put(self, value: Any, at: Position) -> None:
        self.append(value)
        self.at.append(at)


def as_map(value: Any) -> Map:
    return value if isinstance(value, Map) else Map()


def too_deep(position: Position) -> Stop:
    return Stop("limit", f"lists and mappings nest more than {MAX_DEPTH} deep", position)


def too_many_values(position: Position) -> Stop:
    return Stop("limit", f"the description holds more than {MAX_VALUES:,} values once aliases expand", position)


def from_python(data: Any, name: str) -> Any:
    """Positions spell out the way to each value, as in `model.layers[3].conv.kernel`."""
    count = 0

    def convert(value: Any, at: Position, depth: int) -> Any:
        nonlocal count
        count += size_of(value)
        if count > MAX_VALUES:
            raise too_many_values(at)
        if depth > MAX_DEPTH:
            raise too_deep(at)
        if hasattr(value, "tolist"):  # NumPy's arrays and scalars
            value = value.tolist()
        if isinstance(value, Mapping):
            entries = Map()
            for key, entry in value.items():
                inner = Position(f"{at.file}.{as_text(key)}", 0, 0)
                entries.put(as_text(key), convert(entry, inner, depth + 1), inner)
            return entries
        if isinstance(value, list | tuple):
            items = Items()
            for index, item in enumerate(value):
                inner = Position(f"{at.file}[{index}]", 0, 0)
                items.put(convert(item, inner, depth + 1), inner)
            return items
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    return convert(data, Position(name, 0, 0), 0)
