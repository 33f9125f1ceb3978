"""All that the caller said about a model, apart from where it runs. Needs no OpenCL."""

import os
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any

from pipeline.description.claims import check_tensors, choose_weights
from pipeline.description.diagnostics import InvalidModel
from pipeline.description.kept import read_once
from pipeline.description.model import Model
from pipeline.errors import InputError, ModelError, UsageError
from pipeline.formats.weights import open_weights
from pipeline.graph.build import build_graph
from pipeline.layers import KINDS
from pipeline.layers.kind import Array

Source = str | os.PathLike | Mapping[str, Any]


class Blueprint:
    def __init__(
        self,
        source: Source,
        *,
        weights: Source | None = None,
        params: Mapping[str, Any] | None = None,
        outputs: Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(source, str | os.PathLike | Mapping):
            raise UsageError(f"a model is a path, a shipped model's name or a mapping, not a {type(source).__name__}")
        if not isinstance(weights, str | os.PathLike | Mapping | None):
            raise UsageError(f"weights are a path or a mapping of arrays, not a {type(weights).__name__}")
        if not isinstance(source, Mapping) and Path(source).suffix.lower() == ".onnx":
            from pipeline.formats.onnx import convert

            source, converted = convert(Path(source))
            weights = converted if weights is None else weights
        self._source: Any = deepcopy(source) if isinstance(source, Mapping) else os.fspath(source)
        self._given_weights = weights
        self._arguments: dict[str, Any] = {
            "params": deepcopy(params),
            "outputs": [outputs] if isinstance(outputs, str) else outputs and list(outputs),
            "options": {name: deepcopy(value) for name, value in options.items() if value is not None},
        }
        self._models: dict[int, Model] = {}
        self._independent: dict[int, bool] = {}
        self._folder = Path.cwd()
        self._stamp = self._modified()

    def model(self, batch: int = 1) -> Model:
        if isinstance(batch, bool) or not hasattr(batch, "__index__") or batch < 1:
            raise UsageError(f"batch must be a whole number, at least 1, not {batch!r}")
        if batch not in self._models:
            self._models[batch] = self._read(int(batch))
        return self._models[batch]

    @cached_property
    def weights(self) -> Mapping[str, Array]:
        """Checked against the model by name and shape. The values are read when they are looked up."""
        model = next(iter(self._models.values()), None) or self.model()
        source, ignore = choose_weights(model, self._given_weights, self._folder)
        if source is None and model.tensors:
            raise ModelError(f"{model.name} names no weights: add `weights` to it, or pass a file or `random`")
        weights = open_weights({} if source is None else source, model.tensors)
        if problems := check_tensors(model, weights.shapes, ignore):
            raise InvalidModel(problems)
        return weights

    def has_independent_rows(self, batch: int) -> bool:
        """Whether a call may be cut into chunks. Two sizes are tried: at one, a fixed size can pass for the batch."""
        if batch not in self._independent:
            try:
                answer = _keeps_rows(self.model(batch), batch) and _keeps_rows(self._read(batch + 1), batch + 1)
            except InvalidModel:
                answer = False
            self._independent[batch] = answer
        return self._independent[batch]

    def resized(self, batch: int, rows: int) -> Model:
        """The model for another number of rows, which must read the weights that were checked for `batch`."""
        model = self._read(rows)
        shapes = {name: spec.shape for name, spec in self.model(batch).tensors.items()}
        if problems := check_tensors(model, shapes):
            raise InputError(f"the weights fit {batch} rows, not {rows}: {problems[0].message}")
        return model

    def let_go(self, batch: int) -> None:
        """Stop depending on the weights' file or arrays, which may change, as a `state_dict` does in training."""
        needed_again = not self.has_independent_rows(batch) and any(port.batched for port in self.model(batch).inputs)
        self.weights = {name: self.weights[name].copy() for name in self.weights} if needed_again else {}
        self._given_weights = None

    def _read(self, batch: int) -> Model:
        source = self._source
        if self._modified() != self._stamp:
            raise ModelError(f"{source} is needed for a new number of rows, but has changed since: load it again")
        if self._stamp and Path.cwd() != self._folder:
            source = self._folder / source
        return read_once(source, batch=batch, **self._arguments)

    def _modified(self) -> int | None:
        """None unless the source is a file of the caller's."""
        is_file = isinstance(self._source, str) and os.path.isfile(self._folder / self._source)
        return (self._folder / self._source).stat().st_mtime_ns if is_file else None


def _keeps_rows(model: Model, batch: int) -> bool:
    graph = build_graph(model)
    with_rows = {port.name for port in model.inputs if port.batched}
    for node in graph.nodes:
        if with_rows.isdisjoint(node.inputs):
            continue
        shapes = [graph.shapes[name] for name in node.inputs]
        shared = all(name in with_rows or graph.shapes[name][0] == 1 for name in node.inputs)
        if not (shared and node.shape[0] == batch and KINDS[node.kind].keeps_rows(node.params, shapes)):
            return False
        with_rows.add(node.name)
    return all(port.value in with_rows for port in graph.outputs)
