"""`.npy` and `.npz` files of any size, read and written a few rows at a time."""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from pipeline.errors import Error, InputError
from pipeline.layers.kind import Array, Shape, show

SUFFIXES = (".npy", ".npz")
DAMAGE = (zipfile.BadZipFile, zlib.error, ValueError, EOFError, NotImplementedError, TokenError)  # of a bad file


def read_header(file: IO[bytes], origin: object, error: type[Error]) -> tuple[Shape, bool, np.dtype]:
    """The shape, whether the order is Fortran's, and the type. Leaves the file at the first value."""
    header = np.lib.format
    read = header.read_array_header_1_0 if header.read_magic(file) == (1, 0) else header.read_array_header_2_0
    shape, fortran, dtype = read(file)
    if dtype.hasobject:
        raise error(f"{origin} holds pickled Python objects, not numbers: save each tensor as its own array")
    return shape, fortran, dtype


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except DAMAGE as error:
        raise InputError(f"{path} is cut short, damaged or not a NumPy file ({error})") from None


@dataclass(frozen=True)
class SavedArray:
    """An array in a file. It holds no data and no open file, so it can be sent to another process."""

    path: str
    member: str | None  # of an .npz
    shape: Shape
    fortran: bool
    dtype: np.dtype
    offset: int | None  # None if it is compressed

    def read(self) -> Array:
        """Mapped where that is possible. Drop it soon: the pages that were read count as this process's memory."""
        with _reading(self.path):
            if self.offset is not None and 0 not in self.shape:
                order: Any = "F" if self.fortran else "C"
                return np.memmap(self.path, self.dtype, "r", self.offset, self.shape, order)
            if self.member is None:
                return np.load(self.path)
            with zipfile.ZipFile(self.path) as archive, archive.open(self.member) as file:
                return np.lib.format.read_array(file)


def saved_arrays(path: str) -> dict[str, SavedArray]:
    """Those of an .npz by name; that of an .npy under the name ""."""

    def describe(file: IO[bytes], member: str | None, start: int | None) -> SavedArray:
        header = read_header(file, path, InputError)
        return SavedArray(path, member, *header, None if start is None else start + file.tell())

    with _reading(path), open(path, "rb") as raw:
        if not path.lower().endswith(".npz"):
            array = describe(raw, None, 0)
            array.read()  # mapping it shows that it is all there
            return {"": array}
        arrays = {}
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                start = _data_start(raw, entry) if entry.compress_type == zipfile.ZIP_STORED else None
                with archive.open(entry) as file:
                    arrays[entry.filename.removesuffix(".npy")] = describe(file, entry.filename, start)
                    while start is not None and file.read(1 << 20):  # a mapping would bypass the checksum
                        pass
        return arrays


def _data_start(file: IO[bytes], entry: zipfile.ZipInfo) -> int:
    """A zip entry has a header of 30 bytes, which ends with the lengths of the two fields that follow it."""
    file.seek(entry.header_offset + 26)
    return entry.header_offset + 30 + sum(struct.unpack("<HH", file.read(4).ljust(4)))


class GrowingArray:
    """Writes a float32 .npy along its first axis. NumPy pads a header so that this size can be rewritten in place."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._shape: Shape = ()

    def append(self, rows: Array) -> None:
        if not self._shape:
            self._shape = (0, *rows.shape[1:])
            self._write_header()
        if rows.shape[1:] != self._shape[1:]:
            raise InputError(f"results of {show(self._shape)} and {show(rows.shape)} cannot be saved as one array")
        self._file.write(np.ascontiguousarray(rows, "<f4").data)
        self._shape = (self._shape[0] + len(rows), *self._shape[1:])

    def finish(self) -> None:
        self._file.seek(0)
        self._write_header()
        self._file.seek(0)

    def _write_header(self) -> None:
        np.lib.format.write_array_header_1_0(self._file, {"descr": "<f4", "fortran_order": False, "shape": self._shape})
