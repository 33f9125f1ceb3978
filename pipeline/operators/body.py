"""A kernel body: a C function that computes one region of a grid of rows and columns.

What rows and columns stand for is the body's own business. It can be launched alone, called from a chain, or called
from the resident kernel; the caller owns the work-group size and the local memory.
"""

import hashlib
from dataclasses import dataclass
from typing import Any

from pipeline.operators.accessor import Accessor, Argument, Vectors
from pipeline.operators.target import Target
from pipeline.operators.templates import render
from pipeline.operators.tensor import Tensor, divide_up

Pair = tuple[int, int]
_REGION = "int row, int row_end, int column, int column_end"


@dataclass(frozen=True)
class Body:
    name: str  # equal sources have equal names, and are compiled once
    source: str
    arguments: tuple[Argument, ...]
    extent: Pair
    tile: Pair  # the region of one work-group
    threads: int
    local_bytes: int = 0
    parts: tuple["Body", ...] = ()  # the bodies it calls
    generic: bool = False  # its source holds no sizes, so one kernel serves every extent
    in_place: tuple[tuple[Tensor, Tensor], ...] = ()  # (input, output) pairs that may share their storage
    channels: int = 0  # in one of its columns, if a chain may hand it only some of them
    awaits: bool = False  # in a resident kernel, it waits for the launches before it itself: see `launch/waiting.cl`
    groups_per_unit: int = 1  # how many work-groups should fit on one unit at once

    @property
    def tiles(self) -> int:
        return divide_up(self.extent[0], self.tile[0]) * divide_up(self.extent[1], self.tile[1])


class BodyWriter:
    """Collects a body's tensors, then renders its template. In templates, `$` keeps a function's name to its body."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._arguments: dict[str, Argument] = {}
        self._accessors: list[Accessor] = []

    def bind(
        self, name: str, tensor: Tensor, along: int = 0, width: int = 1, *, writes: bool = False, anywhere: bool = False
    ) -> Accessor:
        argument = self._arguments.setdefault(name, Argument(name, tensor, writes))
        self._accessors.append(Accessor(argument, Vectors.of(tensor, along, width, anywhere)))
        return self._accessors[-1]

    def write(
        self, template: str, extent: Pair, tile: Pair, values: dict[str, Any], threads: int = 0, **traits: Any
    ) -> Body:
        arguments, threads = tuple(self._arguments.values()), threads or self.target.group
        parameters = ", ".join(argument.type + argument.name for argument in arguments)
        turn = ", Turn *turn" * self.target.has_resident_groups
        signature = f"BODY void $body({parameters},\n    local uchar *scratch, {_REGION}{turn})"
        text = render(
            template,
            target=self.target,
            tile=tile,
            threads=threads,
            parameters=parameters,
            arguments=", ".join(self._arguments),
            body=signature,
            **values,
        ).replace(signature + " {", signature + " {\n    STAY_APART;")
        text = "".join(accessor.definitions() for accessor in self._accessors) + text
        stem = template.removesuffix(".cl").replace("/", "_")
        prefix = f"{stem}_{hashlib.blake2s(text.encode(), digest_size=6).hexdigest()}_"
        return Body(prefix + "body", text.replace("$", prefix), arguments, extent, tile, threads, **traits)
