"""Problems in a description: how they are raised, collected and shown to a person."""

import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.description.limits import MAX_PROBLEMS
from pipeline.description.model import Position
from pipeline.errors import ModelError

ERRORS = {
    "file": "A file is missing or cannot be read.",
    "encoding": "The file is not UTF-8 or UTF-16 text.",
    "syntax": "The file is not one YAML document.",
    "duplicate-key": "A mapping has the same key twice.",
    "alias": "A YAML alias is undefined or contains itself, or a merge is not of mappings.",
    "limit": "The description is past a size limit.",
    "format": "`format` is missing or is not 1.",
    "unknown-key": "A section has a key that the format does not define.",
    "missing-key": "A section lacks a key that it needs.",
    "layer-form": "An entry of `layers` is neither `kind` nor `kind: {parameters}`.",
    "unknown-kind": "No layer kind or block has that name.",
    "unknown-parameter": "The layer or block has no such parameter.",
    "missing-parameter": "A required parameter is not given.",
    "value": "A value has the wrong type or is out of range.",
    "expression": "An expression cannot be read or computed, or uses a parameter that does not exist.",
    "name": "A name is reserved or has the wrong form.",
    "duplicate-name": "Two layers, or a layer and an input, have the same path.",
    "reference": "`from` or an output names nothing that it can read.",
    "inputs": "A layer has the wrong number of inputs, or a block does not read one of its own.",
    "recursive-block": "A block uses itself.",
    "shape": "A layer, an input or an output does not suit its shapes.",
    "method": "The stated method cannot run the layer.",
    "labels": "The labels cannot be read, or there is not one for each class.",
    "weights": "The weights cannot be read.",
    "missing-tensor": "The weights lack a tensor that a layer reads.",
    "tensor-shape": "A tensor does not have the shape that a layer needs.",
    "unclaimed-tensor": "The weights hold a tensor that no layer reads.",
}
WARNINGS = {
    "unused-layer": "No output needs the layer.",
    "unused-input": "Nothing reads the input.",
    "unused-block": "The block is never used.",
}
_EXCERPT_WIDTH = 120


@dataclass(frozen=True)
class Note:
    position: Position
    message: str


@dataclass(frozen=True)
class Problem:
    rule: str
    message: str
    position: Position
    notes: tuple[Note, ...] = ()

    @property
    def file(self) -> str:
        return self.position.file

    @property
    def line(self) -> int:
        return self.position.line

    @property
    def column(self) -> int:
        return self.position.column

    @property
    def severity(self) -> str:
        return "warning" if self.rule in WARNINGS else "error"

    def __str__(self) -> str:
        headline, *details = self.message.split("\n")
        lines = [f"{self.position}: {self.severity}[{self.rule}]: {headline}", *details, *_excerpt(self.position)]
        for note in self.notes:
            lines += [f"  {note.position}: note: {note.message}", *_excerpt(note.position)]
        return "\n".join(map(printable, lines))


class InvalidModel(ModelError):
    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__(problems)
        self.problems = list(problems)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.problems))


class Fault(Exception):
    """A problem that ends the check of one layer or section."""

    def __init__(self, rule: str, message: str, position: Position, *notes: Note) -> None:
        self.problem = Problem(rule, message, position, notes)


class Echo(Exception):
    """The check of a layer or section cannot go on, because of a problem that is already reported."""


class Stop(Exception):
    """A problem that ends the check of the whole file."""

    def __init__(self, rule: str, message: str, position: Position) -> None:
        self.problem = Problem(rule, message, position)


class Report:
    """The problems of one file. One that recurs, as in each use of a block, is kept once."""

    def __init__(self) -> None:
        self._problems: dict[tuple[Position, str], Problem] = {}
        self.errors = 0
        self.files: dict[Path, bytes | None] = {}  # what was read; None where a file was looked for in vain

    @property
    def problems(self) -> list[Problem]:
        return sorted(self._problems.values(), key=lambda problem: (problem.line, problem.column))

    def add(self, problem: Problem, uses: Sequence[Position] = ()) -> None:
        key = (problem.position, problem.message)
        if key in self._problems:
            return
        self._problems[key] = Problem(problem.rule, problem.message, problem.position, problem.notes + use_notes(uses))
        self.errors += problem.severity == "error"
        if self.errors == MAX_PROBLEMS and problem.rule != "limit":
            raise Stop("limit", f"the check stops here, after {MAX_PROBLEMS} errors", problem.position)

    @contextmanager
    def catching(self, uses: Sequence[Position] = ()) -> Iterator[None]:
        try:
            yield
        except Fault as fault:
            self.add(fault.problem, uses)
        except Echo:
            pass


def use_notes(uses: Sequence[Position]) -> tuple[Note, ...]:
    return tuple(Note(use, "in the block used here") for use in uses)


def quote(value: Any) -> str:
    """A user's value, as it would be written in the file, and short."""
    if isinstance(value, dict):
        return "a mapping" if value else "an empty mapping"
    text = _spell(value)
    return f"`{printable(text if len(text) <= 80 else text[:79] + '…')}`" if text else "empty text"


def _spell(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_spell, value[:40]))}]"
    if isinstance(value, dict):
        return "{…}"
    return "null" if value is None else as_text(value)


def as_text(value: Any) -> str:
    """A scalar where a name is expected: `1.10` and `010` are the characters that were typed."""
    return str(value).lower() if isinstance(value, bool) else getattr(value, "written", None) or str(value)


def _excerpt(position: Position) -> list[str]:
    if not 0 < position.line <= len(position.lines):
        return []
    start = max(0, position.column - _EXCERPT_WIDTH + 20)
    line = position.lines[position.line - 1][start : start + _EXCERPT_WIDTH + 40].replace("\t", " ")
    before = printable(line[: position.column - 1 - start])
    indent = sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in before)
    return [f"{position.line:>6} | {line}", f"{'':>6} | {' ' * indent}^"]


def printable(text: str) -> str:
    """Control characters in a file must not act on the terminal, and invisible ones must show."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
