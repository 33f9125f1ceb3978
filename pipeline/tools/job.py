"""The inputs named on a command line, as parts of bounded size that this process or another can run."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from pipeline.api.blueprint import Blueprint
from pipeline.api.inputs import count_rows, require_names, require_shape
from pipeline.errors import InputError
from pipeline.formats.array_files import SUFFIXES, SavedArray, saved_arrays
from pipeline.formats.arrays import require_real
from pipeline.formats.photos import looks_like_photo, require_image_entry, walk
from pipeline.layers.kind import Array

PHOTOS_IN_PART = 256
BYTES_IN_PART = 16 << 20
BATCHES = (512, 64, 8)  # few, so that jobs of different sizes share compiled kernels
BATCH_BYTES = {"cpu": 32 << 20, "gpu": 256 << 20}  # for a batch's largest tensor
LEAST_BATCHES = 16  # in a job; with fewer, building kernels for that size costs more than it saves


@dataclass(frozen=True)
class Photos:
    paths: tuple[str, ...]

    def names(self) -> Sequence[str]:
        return self.paths

    def items(self) -> Iterator[Any]:
        return iter(self.paths)


@dataclass(frozen=True)
class Arrays:
    """Some rows of a file, each an input of its own; or, with no `rows`, the whole file as one."""

    path: str
    arrays: Mapping[str, SavedArray]  # by input name
    rows: range | None

    def names(self) -> Sequence[str]:
        return [self.path] if self.rows is None else [f"{self.path}[{row}]" for row in self.rows]

    def items(self) -> Iterator[dict[str, Array]]:
        arrays = {name: saved.read() for name, saved in self.arrays.items()}
        if self.rows is None:
            yield arrays
        for row in self.rows or ():
            yield {name: array[row] for name, array in arrays.items()}


Part = Photos | Arrays


class Job:
    """Checks what can be checked before the model is loaded. Folders are listed again as their turn comes."""

    def __init__(self, paths: Sequence[str], blueprint: Blueprint, batch: int) -> None:
        self._paths, self._blueprint, self._batch = paths, blueprint, batch
        self._model = model = blueprint.model(batch)
        self._arrays = {path: self._open(path) for path in paths if _is_array_file(path)}
        if not any(map(os.path.lexists, paths)):
            raise InputError(f"{paths[0]}: there is no such file or folder")
        self.count = self.skipped = 0
        for path in paths:
            if path in self._arrays:
                self.count += len(self._arrays[path].rows or range(1))
                continue
            require_names(model.inputs, {model.inputs[0].name: path})
            require_image_entry(model.inputs[0], path)
            for wanted in map(looks_like_photo, walk(path)) if os.path.isdir(path) else [True]:
                self.count += wanted
                self.skipped += not wanted
        if not self.count:
            raise InputError(f"there are no photos in {', '.join(paths)} ({self.skipped:,} other files)")

    @property
    def by_row(self) -> bool:
        """Whether each row of an array is an input of its own, which may share a batch with others."""
        return all(port.batched for port in self._model.inputs) and self._blueprint.has_independent_rows(self._batch)

    @property
    def is_all_photos(self) -> bool:
        return not self._arrays

    def parts(self) -> Iterator[Part]:
        for path in self._paths:
            if path in self._arrays:
                yield from _cut(self._arrays[path])
                continue
            photos = filter(looks_like_photo, walk(path)) if os.path.isdir(path) else iter([path])
            while some := tuple(islice(photos, PHOTOS_IN_PART)):
                yield Photos(some)

    def batch(self, device_kind: str) -> int:
        """A batch size that suits the device and the job."""
        if self.count == 1 and not self._arrays:  # asking about the rows would slow the start
            return 1
        if not self.by_row:
            first = next(iter(self._arrays.values()), None)
            return (first and self._count_rows(first.arrays)) or 1
        shapes = [port.shape for port in self._model.inputs] + [layer.shape for layer in self._model.layers]
        row_bytes = 4 * max(math.prod(shape[1:]) for shape in shapes)
        most = min(BATCH_BYTES[device_kind] // row_bytes, self.count // LEAST_BATCHES)
        return next((batch for batch in BATCHES if batch <= most), 1)

    def _open(self, path: str) -> Arrays:
        ports, arrays = self._model.inputs, saved_arrays(path)
        if "" in arrays:
            arrays = {ports[0].name: arrays[""]}
        try:
            require_names(ports, arrays)
            for port in ports:
                require_real(arrays[port.name].dtype, f"the input `{port.name}`", InputError)
                shape = arrays[port.name].shape
                require_shape(port, (1, *shape) if shape == port.shape[1:] else shape)
            rows = self._count_rows(arrays)
            if rows == 0:
                raise InputError("the array has no rows")
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return Arrays(path, arrays, range(rows) if rows and rows > 1 and self.by_row else None)

    def _count_rows(self, arrays: Mapping[str, SavedArray]) -> int | None:
        """An array that was saved without its batch axis is one row."""
        ports = self._model.inputs
        full = {port.name: (1, *arrays[port.name].shape)[-len(port.shape) :] for port in ports}
        return count_rows(ports, {name: replace(arrays[name], shape=shape) for name, shape in full.items()})


def _is_array_file(path: str) -> bool:
    return path.lower().endswith(SUFFIXES) and not os.path.isdir(path)


def _cut(whole: Arrays) -> Iterator[Arrays]:
    if whole.rows is None or any(array.offset is None for array in whole.arrays.values()):
        yield whole  # a compressed file would be unpacked again for each part
        return
    row_bytes = sum(math.prod(array.shape[1:]) * array.dtype.itemsize for array in whole.arrays.values())
    step = min(max(BYTES_IN_PART // row_bytes, 1), 1 << 14)
    for start in range(0, len(whole.rows), step):
        yield replace(whole, rows=whole.rows[start : start + step])
