"""What `run` prints and saves."""

import csv
import io
import json
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.api.streaming import Row
from pipeline.description.diagnostics import printable
from pipeline.description.model import Output
from pipeline.errors import InputError
from pipeline.files import line_file, output_file, write_error
from pipeline.formats.array_files import GrowingArray
from pipeline.layers.kind import Array, show

SUFFIXES = (".npy", ".npz", ".jsonl", ".csv", ".txt")
Sink = Callable[[str, Row], None]  # takes an input's name, and its outputs or its error


@dataclass(frozen=True)
class View:
    """What is told of each result."""

    outputs: tuple[Output, ...]  # shaped as for one input
    top: int
    asked_for: bool  # whether the user named the outputs

    @cached_property
    def classifiers(self) -> list[Output]:
        """Those with one score for each label, unlike a map with one for each pixel."""
        return [
            port for port in self.outputs if port.labels and np.prod(port.shape[1:] or port.shape) == len(port.labels)
        ]

    @cached_property
    def plain(self) -> list[Output]:
        """A classifier's logits are left out unless they were asked for."""
        classifiers = self.classifiers
        return [port for port in self.outputs if port not in classifiers] if self.asked_for or not classifiers else []

    def best(self, port: Output, scores: Array) -> list[dict[str, Any]]:
        labels, scores = port.labels or (), scores.ravel()
        order = np.argsort(-scores, kind="stable")[: self.top].tolist()
        return [{"index": index, "label": labels[index], "score": _number(scores[index])} for index in order]

    def entries(self, name: str, row: Row) -> Iterator[tuple[str, Row]]:
        """The rows of a model that combines them arrive together, but each has classes of its own."""
        counts = set() if isinstance(row, InputError) else {len(array) for array in row.values()}
        by_row = self.classifiers and all(len(port.shape) > 1 for port in self.classifiers)
        if isinstance(row, InputError) or counts == {1} or not by_row:
            yield name, row
            return
        count = len(row[self.classifiers[0].name])
        for index in range(count):
            own = {key: array[index : index + 1] if len(array) == count else array for key, array in row.items()}
            yield f"{name}[{index}]" if count > 1 else name, own


def _number(value: Any) -> float | None:
    """The shortest decimal that is the same float32. JSON has no NaN or infinity."""
    return float(str(value)) if np.isfinite(value) else None


def _values(array: Array) -> Any:
    array = array[0] if len(array) == 1 else array
    values = array.astype(str).astype(float).astype(object)
    values[~np.isfinite(array)] = None
    return values.tolist()


def as_text(view: View, name: str, row: Row) -> str:
    if isinstance(row, InputError):
        return ""
    lines = [name]
    for port in view.classifiers:
        lines += [f"  {port.name}:"] * (len(view.classifiers) + len(view.plain) > 1)
        lines += [
            f"  {row[port.name].flat[each['index']]:8.4f}  {each['label']}" for each in view.best(port, row[port.name])
        ]
    for port in view.plain:
        array = row[port.name]
        with np.errstate(all="ignore"):
            figures = f"min {array.min():.6g}, mean {array.mean(dtype=float):.6g}, max {array.max():.6g}"
        lines.append(f"  {port.name}: {show(array.shape)}, {figures}")
    return "".join(printable(line) + "\n" for line in lines)


def as_json(view: View, name: str, row: Row) -> str:
    record: dict[str, Any] = {"input": name}
    if isinstance(row, InputError):
        return json.dumps(record | {"error": str(row)}) + "\n"
    if tops := {port.name: view.best(port, row[port.name]) for port in view.classifiers}:
        record["top"] = next(iter(tops.values()))
    if len(tops) > 1:
        record["tops"] = tops
    if view.plain:
        record["outputs"] = {port.name: _values(row[port.name]) for port in view.plain}
    return json.dumps(record) + "\n"


def _csv_columns(view: View) -> list[str]:
    columns = ["input"]
    for port in view.classifiers:
        prefix = f"{port.name}_" * (len(view.classifiers) > 1)
        ranks = range(1, min(view.top, len(port.labels or ())) + 1)
        columns += [f"{prefix}{field}_{rank}" for rank in ranks for field in ("index", "label", "score")]
    columns += [f"{port.name}_{index}" for port in view.plain for index in range(_size(view, port))]
    return [*columns, "error"]


def _size(view: View, port: Output) -> int:
    return int(np.prod(port.shape[1:] if view.classifiers else port.shape))


def _csv_line(cells: Sequence[Any]) -> str:
    """A spreadsheet would run text that starts like a formula; an apostrophe keeps it text."""
    line = io.StringIO()
    risky = (
        isinstance(cell, str) and (cell.lstrip()[:1] in tuple("=+-@") or cell[:1] in tuple("\t\r\n")) for cell in cells
    )
    csv.writer(line).writerow(f"'{cell}" if guard else cell for cell, guard in zip(cells, risky, strict=True))
    return line.getvalue()


def _as_csv(view: View, width: int, name: str, row: Row) -> str:
    if isinstance(row, InputError):
        return _csv_line([name, *[""] * (width - 2), str(row)])
    cells: list[Any] = [name]
    cells += [cell for port in view.classifiers for each in view.best(port, row[port.name]) for cell in each.values()]
    cells += [value for port in view.plain for value in row[port.name].flat]
    if len(cells) + 1 != width:
        raise InputError(f"{name}: its result differs in size from the first, so they cannot share a CSV file")
    return _csv_line([*cells, ""])


def lines_to(write: Callable[[str], None], view: View, spell: Callable[[View, str, Row], str]) -> Sink:
    return lambda name, row: write("".join(spell(view, *entry) for entry in view.entries(name, row)))


@contextmanager
def saving(path: Path, view: View) -> Iterator[Sink]:
    """Text is written as it comes. Arrays take the file's name only if the block ends without an error."""
    suffix = path.suffix.lower()
    if suffix in (".npy", ".npz"):
        with _arrays(path, view.outputs, suffix == ".npz") as sink:
            yield sink
        return
    with line_file(path) as write:
        if suffix == ".csv":
            columns = _csv_columns(view)
            write(_csv_line(columns))
            yield lines_to(write, view, lambda view, name, row: _as_csv(view, len(columns), name, row))
        else:
            yield lines_to(
                write, view, as_json if suffix == ".jsonl" else lambda view, name, row: printable(name) + "\n"
            )


@contextmanager
def _arrays(path: Path, ports: Sequence[Output], zipped: bool) -> Iterator[Sink]:
    def add(name: str, row: Row) -> None:
        try:
            for port, array in zip(ports, arrays, strict=False):
                array.append(np.full(port.shape, np.nan) if isinstance(row, InputError) else row[port.name])
        except OSError as error:  # named here: on its way out it would pass through other files' blocks
            raise write_error(path, error) from None

    with output_file(path) as file, ExitStack() as stack:
        spools = [stack.enter_context(tempfile.TemporaryFile(dir=path.parent)) for _ in ports] if zipped else [file]
        arrays = [GrowingArray(spool) for spool in spools]
        yield add
        for array in arrays:
            array.finish()
        if zipped:
            with zipfile.ZipFile(file, "w") as archive:
                for port, spool in zip(ports, spools, strict=True):
                    with archive.open(f"{port.name}.npy", "w", force_zip64=True) as member:
                        shutil.copyfileobj(spool, member)
