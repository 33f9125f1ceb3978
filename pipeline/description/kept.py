"""Checked models, kept between processes for as long as their files stay the same."""

import os
import pickle
from pathlib import Path
from typing import Any

from pipeline import kept
from pipeline.description.diagnostics import Stop
from pipeline.description.locating import Source, locate
from pipeline.description.model import Model
from pipeline.resources import MODELS


def read_once(source: Source, **arguments: Any) -> Model:
    def read() -> Model:
        from pipeline.description.reader import read_model  # importing it takes longer than reading an entry

        return read_model(source, **arguments)

    try:
        path = locate(source) if isinstance(source, str | os.PathLike) else None
        key = pickle.dumps([str(path), path and str(path.absolute()), str(MODELS), arguments])
    except (Stop, pickle.PicklingError, TypeError, AttributeError, RecursionError):  # the reader names the cause
        path = None
    if path is None or not path.is_file():  # a pipe can be read only once
        return read()
    return kept.once("models", key, read, lambda model: all(map(_holds, model.files, model.files.values())))


def _holds(path: Path, content: bytes | None) -> bool:
    try:
        if content is None or not path.is_file():
            return content is None and not path.is_file()
        return path.stat().st_size == len(content) and path.read_bytes() == content
    except OSError:
        return False
