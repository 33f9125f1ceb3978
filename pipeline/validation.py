"""Checks model files, and on request their weights, without OpenCL."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipeline.description.claims import check_tensors, choose_weights
from pipeline.description.diagnostics import Problem
from pipeline.description.locating import Source
from pipeline.description.model import Model, Position
from pipeline.description.reader import examine
from pipeline.errors import ModelError, UsageError

SUFFIXES = (".yaml", ".yml")


def validate(
    model: Source,
    *,
    weights: bool | Source | None = None,
    batch: int = 1,
    params: Mapping[str, Any] | None = None,
    outputs: list[str] | None = None,
    **options: Any,
) -> list[Problem]:
    """The errors and warnings of a file, a shipped model, a mapping, or every YAML file under a folder.

    `weights=True` also checks the names and shapes of the tensors that the file names; a path or a mapping of arrays
    checks those instead. The other arguments are those of `load`.
    """
    if not isinstance(weights, bool | str | os.PathLike | Mapping | None):
        raise UsageError(f"weights must be true, a path or a mapping of arrays, not {type(weights).__name__}")
    sources = yaml_files(model) if isinstance(model, str | os.PathLike) else [model]
    if not sources:
        return [Problem("file", "the folder holds no .yaml or .yml file", Position(str(model), 1, 1))]
    problems = []
    for source in sources:
        checked, found = examine(source, batch=batch, params=params, options=options, outputs=outputs)
        problems += found
        if checked and weights is not None and weights is not False:
            problems += _check_weights(checked, weights)
    return problems


def yaml_files(path: str | os.PathLike[str]) -> list[str]:
    """Those under a folder, hidden ones aside. Any other path stands for itself."""
    if not os.path.isdir(path):
        return [os.fspath(path)]
    found: list[str] = []
    # A folder that cannot be listed is kept, so that reading it reports why.
    for parent, folders, files in os.walk(path, onerror=lambda error: found.append(error.filename)):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        names = sorted(name for name in files if name.lower().endswith(SUFFIXES) and not name.startswith("."))
        found.extend(os.path.join(parent, name) for name in names)
    return found


def _check_weights(model: Model, given: bool | Source) -> list[Problem]:
    from pipeline.formats.weights import open_weights

    source, ignore = choose_weights(model, None if given is True else given, Path.cwd())
    if source is None:
        message = "the file names no weights to check; add `weights` to it, or say which to use"
        return [Problem("weights", message, model.position)] if model.tensors else []
    try:
        return check_tensors(model, open_weights(source, model.tensors).shapes, ignore)
    except ModelError as error:
        return [Problem("weights", str(error), model.position)]
