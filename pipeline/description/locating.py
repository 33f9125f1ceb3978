"""Where a model's files are."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipeline.description.diagnostics import Stop
from pipeline.description.model import Position
from pipeline.description.suggestions import did_you_mean
from pipeline.errors import UsageError
from pipeline.resources import MODELS

Source = str | os.PathLike[str] | Mapping[str, Any]


def shipped_models() -> list[str]:
    return sorted(path.stem for path in MODELS.glob("*.yaml"))


def locate(source: str | os.PathLike[str]) -> Path:
    """A file wins over a shipped model of the same name."""
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"a model is a path, a shipped model's name or a mapping, not {type(source).__name__}")
    name = os.fspath(source)
    if not os.path.isfile(name) and name in shipped_models():
        return MODELS / f"{name}.yaml"
    if not os.path.exists(name):
        hint = did_you_mean(name, shipped_models()) or f"; the shipped models are {', '.join(shipped_models())}"
        raise Stop("file", f"there is no such file or shipped model{hint}", Position(name, 1, 1))
    if name.lower().endswith(".onnx"):
        raise Stop("file", "this is an ONNX model; `pipeline import` writes its description", Position(name, 1, 1))
    return Path(name)
