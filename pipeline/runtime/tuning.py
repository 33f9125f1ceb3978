"""Tuning files: the choices that `pipeline tune` found, for each device, driver and version of the kernels."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from pipeline.errors import InputError
from pipeline.files import output_file
from pipeline.operators.operator import Choice
from pipeline.resources import KERNELS
from pipeline.runtime.devices import Device

FORMAT = 1
Key = tuple[str, str, str]
_KEY_FIELDS = ("device", "driver", "kernels")


def user_file() -> Path:
    return user_data_path("opencl-pipeline") / "tuning.json"


def stored_choices(device: Device, path: Path | None = None) -> dict[str, Choice]:
    """A file that was asked for must be sound. A fault in the user's own store only costs speed."""
    try:
        sections = read(path or user_file())
    except InputError:
        if path:
            raise
        return {}
    return sections.get(_key(device), {})


def store_choices(device: Device, choices: Mapping[str, Choice], path: Path) -> None:
    """Add to the file, and keep all else that it holds."""
    sections = read(path) if path.exists() else {}
    sections.setdefault(_key(device), {}).update(choices)
    devices = [
        dict(zip(_KEY_FIELDS, key, strict=True), choices={name: asdict(found[name]) for name in sorted(found)})
        for key, found in sections.items()
    ]
    with output_file(path) as file:
        file.write(json.dumps({"format": FORMAT, "devices": devices}, indent=1).encode() + b"\n")


def read(path: Path) -> dict[Key, dict[str, Choice]]:
    try:
        document = json.loads(path.read_bytes())
        if document["format"] != FORMAT:
            raise InputError(f"{path} is a tuning file of format {document['format']!r}; this version reads {FORMAT}")
        return {
            (section["device"], section["driver"], section["kernels"]): {
                name: _choice(**fields) for name, fields in section["choices"].items()
            }
            for section in document["devices"]
        }
    except OSError as error:
        raise InputError(f"cannot read the tuning file {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{path} is not a tuning file: {cause}") from None


def _choice(method: str, core: str, tile: Any, group: int) -> Choice:
    return Choice(method, core, tuple(map(int, tile)), int(group))


def _key(device: Device) -> Key:
    return device.name, device.driver, _kernels_version()


@cache
def _kernels_version() -> str:
    texts = (path.read_text("utf-8") for path in sorted(KERNELS.rglob("*.cl")))
    return hashlib.blake2s("".join(texts).encode(), digest_size=8).hexdigest()
