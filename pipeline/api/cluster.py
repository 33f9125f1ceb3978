"""A model that can be sent to other processes, as Ray Data's `map_batches` does."""

import sys
import threading
import uuid
from collections.abc import Mapping
from typing import Any

import numpy as np

from pipeline.api.blueprint import Source
from pipeline.api.net import Pipeline, load
from pipeline.api.streaming import stream
from pipeline.description.model import Input
from pipeline.errors import InputError, UsageError
from pipeline.runtime.devices import Device, list_devices, select_device

KEPT = 4  # pipelines in one process

# Ray unpickles a function for each task, so what was built must outlive the object that asked for it.
_built: dict[str, Pipeline] = {}
_lock = threading.Lock()


class Predictor:
    """A picklable function from a batch of columns to a batch of columns. Each process loads the model once.

    model, and any other argument: as for `load`. Paths must exist on every worker.
    columns: input name → the column that feeds it, where the names differ. A column holds arrays or, for an input
        with `image`, photos: paths, the bytes of files, or uint8 [H, W, C] pixels of any size.

    The result has the columns that were not read (and paths), one for each output, and `error`: empty text, or why
    that row holds NaN.
    """

    def __init__(self, model: Source, *, columns: Mapping[str, str] | None = None, **arguments: Any) -> None:
        self._model, self._columns, self._arguments = model, dict(columns or {}), arguments
        self._identity = uuid.uuid4().hex

    @property
    def net(self) -> Pipeline:
        with _lock:
            if self._identity not in _built:
                device = self._arguments.get("device")
                arguments: dict[str, Any] = self._arguments | {"device": _given_device() if device is None else device}
                _built[self._identity] = load(self._model, **arguments)
                if len(_built) > KEPT:
                    del _built[next(iter(_built))]
            return _built[self._identity]

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        net = self.net
        sources = {port.name: self._columns.get(port.name, port.name) for port in net.inputs}
        if absent := [column for column in sources.values() if column not in batch]:
            found = ", ".join(batch)
            raise UsageError(f"there is no column `{absent[0]}`, only {found}: say which to read with `columns`")
        count = len(batch[next(iter(sources.values()))])
        cells = {name: list(batch[column]) for name, column in sources.items()}
        items = ({port.name: _item(port, cells[port.name][index]) for port in net.inputs} for index in range(count))
        shapes = {port.name: port.shape[1:] if port.shape[0] == net.batch else port.shape for port in net.outputs}
        results = {name: np.full((count, *shape), np.nan, np.float32) for name, shape in shapes.items()}
        errors = np.full(count, "", object)
        for index, row in enumerate(stream(net, items)):
            if isinstance(row, InputError):
                errors[index] = str(row)
                continue
            for name, array in row.items():
                results[name][index] = array.reshape(shapes[name])
        heavy = {column for name, column in sources.items() if not all(isinstance(cell, str) for cell in cells[name])}
        return {name: batch[name] for name in batch if name not in heavy} | results | {"error": errors}


def _item(port: Input, cell: Any) -> Any:
    if port.image and isinstance(cell, np.ndarray) and cell.dtype == np.uint8:
        from PIL import Image

        if cell.ndim == 2 or (cell.ndim == 3 and cell.shape[2] in (2, 3, 4)):
            return Image.fromarray(cell)
    return cell


def _given_device() -> Device | None:
    """In a Ray worker, the GPU that it was given, or else the CPU: a GPU that was not given is someone else's."""
    ray = sys.modules.get("ray")
    if not (ray and ray.is_initialized() and ray.get_runtime_context().get_task_id()):
        return None
    given = ray.get_runtime_context().get_accelerator_ids().get("GPU")
    if not given:
        return select_device("cpu")
    best = select_device("gpu")
    alike = [device for device in list_devices() if device.name == best.name]
    # NVIDIA's driver obeys the variable with which Ray hides the other GPUs. Other drivers still show them all.
    return alike[int(given[0]) % len(alike)] if len(alike) > len(given) else best
