"""Holds the names and shapes in a weights file against the tensors that a model's layers claim."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pipeline.description.diagnostics import Problem, quote, use_notes
from pipeline.description.model import Layer, Model, WeightsSource
from pipeline.description.suggestions import nearest
from pipeline.layers.kind import Shape, show

_MOST_LAYERS = 20  # with wrong tensors, named one by one
_MOST_NAMES = 6


def choose_weights(
    model: Model, given: Any, folder: Path
) -> tuple[WeightsSource | Mapping[str, Any] | None, tuple[str, ...]]:
    """The weights to read and the globs to ignore. What the caller gives, relative to `folder`, replaces the file's."""
    ignore = model.weights.ignore if model.weights else ()
    if isinstance(given, Mapping) and isinstance(given.get("from"), str | os.PathLike | Mapping):
        globs = given.get("ignore", ignore)
        given, ignore = given["from"], (globs,) if isinstance(globs, str) else tuple(globs)
    if given is None:
        return model.weights, ignore
    return given if isinstance(given, Mapping) else WeightsSource(os.fspath(given), folder, ignore), ignore


def check_tensors(model: Model, shapes: Mapping[str, Shape], ignore: Sequence[str] = ()) -> list[Problem]:
    """Every tensor that is missing, has the wrong shape, or is claimed by no layer and not under `ignore`."""
    missing = {name for name in model.tensors if name not in shapes}
    unclaimed = [
        name
        for name in shapes
        if name not in model.tensors
        and name.rpartition(".")[2] != "num_batches_tracked"
        and not any(fnmatchcase(name, glob) for glob in ignore)
    ]
    if prefix := _common_prefix(missing, unclaimed, model):
        origin = ", as DataParallel saves them" if prefix == "module." else ""
        message = f"the tensors' names all start with {quote(prefix)}{origin}; save them without that prefix"
        return [Problem("missing-tensor", message, model.position)]

    problems: list[Problem] = []
    seen: set[str] = set()
    unnamed = 0
    for layer in model.layers:
        names = [name for name in dict.fromkeys(layer.tensors.values()) if name not in seen]
        seen.update(names)
        absent = [name for name in names if name in missing]
        wrong = [name for name in names if name in shapes and tuple(shapes[name]) != model.tensors[name].shape]
        if len(problems) >= _MOST_LAYERS:
            unnamed += len(absent) + len(wrong)
            continue
        if absent:
            problems.append(_missing(layer, absent, unclaimed))
        if wrong:
            problems.append(_misshapen(layer, wrong[0], model.tensors[wrong[0]].shape, tuple(shapes[wrong[0]])))
    if unnamed:
        message = f"{unnamed} more tensors are missing or have the wrong shape; are these the weights of another model?"
        problems.append(Problem("missing-tensor" if missing else "tensor-shape", message, model.position))
    if unclaimed:
        message = f"no layer reads {_listed(unclaimed)}; add what is missing, or list spare tensors under `ignore`"
        problems.append(Problem("unclaimed-tensor", message, model.position))
    return problems


def _common_prefix(missing: set[str], unclaimed: Sequence[str], model: Model) -> str:
    if not missing or len(missing) < len(model.tensors):
        return ""
    stored, sample = set(unclaimed), max(missing, key=len)
    prefixes = [name.removesuffix(sample) for name in unclaimed if name.endswith(f".{sample}")]
    return next((prefix for prefix in prefixes[:10] if all(prefix + name in stored for name in missing)), "")


def _missing(layer: Layer, absent: Sequence[str], unclaimed: list[str]) -> Problem:
    """A tensor that is suggested here leaves `unclaimed`: it is the same mistake."""
    hint = ""
    for name in absent:
        role = name.rpartition(".")[2]
        if match := nearest(name, [other for other in unclaimed if other.endswith(role)] or unclaimed):
            hint = hint or f"; did you mean {quote(match)}?"
            unclaimed.remove(match)
    if list(absent) == [layer.tensors.get("bias")] and not hint:
        hint = f"; if the layer has none, say `{'beta' if 'beta' in layer.params else 'bias'}: false`"
    message = f"{layer.kind}: the weights have no {_listed(absent)}{hint}"
    return Problem("missing-tensor", message, layer.position, use_notes(layer.uses))


def _misshapen(layer: Layer, name: str, needed: Shape, stored: Shape) -> Problem:
    hint = ""
    if len(stored) == 4 and (stored[3], stored[2], *stored[:2]) == needed:
        hint = "; that is Keras's order, so save it as transpose(3, 2, 0, 1)"
    elif len(stored) == 2 and stored[::-1] == needed:
        hint = "; save it transposed, as [out, in]"
    elif math.prod(stored) == math.prod(needed):
        hint = "; it holds the right number of values"
    message = f"{layer.kind}: {quote(name)} is {show(stored)} in the weights, but the layer needs {show(needed)}{hint}"
    return Problem("tensor-shape", message, layer.position, use_notes(layer.uses))


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    rest = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(map(quote, names[:_MOST_NAMES])) + rest
