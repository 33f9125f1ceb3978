"""Compiled code, kept between processes. A cache that is missing, read-only, full or damaged only costs time.

An entry is one zip file, so it appears whole or not at all, and every byte read from it has passed a checksum.
"""

import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pipeline.files import atomic_write

LIMIT = 1 << 30  # bytes in one folder; past it, the entries used longest ago go


def read(entry: Path) -> dict[str, bytes]:
    """The entry's files by name, or none."""
    try:
        with zipfile.ZipFile(entry) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
    except Exception:  # zipfile has a different exception for each kind of damage
        return {}
    with suppress(OSError):
        entry.touch()
    return files


def write(entry: Path, files: Mapping[str, bytes]) -> None:
    with suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(entry) as file, zipfile.ZipFile(file, "w") as archive:
            for name, data in files.items():
                archive.writestr(name, data)


def trim(folder: Path) -> None:
    with suppress(OSError):
        entries = [(path.stat(), path) for path in folder.iterdir()]
        total = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            total += status.st_size
            if total > LIMIT:
                path.unlink()
