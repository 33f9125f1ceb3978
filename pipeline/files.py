"""Where this program keeps what it can make again, and how it writes a file."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pipeline.errors import DeviceError, Error, UsageError


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("opencl-pipeline")


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the name `path` only once it is whole. Raises OSError."""
    path = Path(os.path.realpath(path))  # write through a link, as `open` does
    partial = path.with_name(f".{path.name[:40]}.{os.urandom(4).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_error(path: Path, error: OSError) -> Error:
    wrong_name = isinstance(error, FileNotFoundError | IsADirectoryError | NotADirectoryError)
    return (UsageError if wrong_name else DeviceError)(f"cannot write {path}: {error.strerror or error}")


@contextmanager
def output_file(path: Path) -> Iterator[BinaryIO]:
    """`atomic_write` for a file that the user asked for: failing is a pipeline.Error."""
    try:
        with atomic_write(path) as file:
            yield file
    except OSError as error:
        raise write_error(path, error) from None


@contextmanager
def line_file(path: Path) -> Iterator[Callable[[str], None]]:
    """A function that adds whole lines to a new file at once, so that a job that is killed keeps what it finished."""

    def write(lines: str) -> None:
        data, end = lines.encode(errors="backslashreplace"), file.tell()
        try:
            while data:
                data = data[file.write(data) :]
        except OSError as error:
            with suppress(OSError):
                file.truncate(end)
            raise write_error(path, error) from None

    try:
        file = open(path, "wb", buffering=0)  # noqa: SIM115  (only a failure to open is this file's)
    except OSError as error:
        raise write_error(path, error) from None
    with file:
        yield write
