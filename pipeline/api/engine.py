"""A model built for one batch size, and the small programs in front of it that convert inputs on the device."""

import os
import threading
import weakref
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl
import pyopencl.array

from pipeline.api.inputs import normalisation
from pipeline.compiler.kept import lower_once
from pipeline.description.model import Input, Model
from pipeline.errors import UsageError
from pipeline.graph.build import build_graph
from pipeline.graph.graph import Graph, Node, Port
from pipeline.layers.kind import Array
from pipeline.operators.target import Target
from pipeline.progress import waiting
from pipeline.runtime.devices import Device, forked
from pipeline.runtime.executable import Executable
from pipeline.runtime.targets import within_limits
from pipeline.runtime.tuning import stored_choices

Tuning = str | os.PathLike | None
STORAGE = {"float16": "f16", "bfloat16": "bf16", "uint8": "u8"}
BUILDING = "Building kernels, which are kept for next time"


def choices_for(device: Device, tuning: Tuning) -> Mapping[str, Any]:
    if not isinstance(tuning, str | os.PathLike | None):
        raise UsageError(f"tuning is the path of a file that `pipeline tune` wrote, not a {type(tuning).__name__}")
    return stored_choices(device, None if tuning is None else Path(tuning))


def _executable(
    graph: Graph, device: Device, choices: Mapping[str, Any], weights: Mapping[str, Array], queue: Any
) -> Executable:
    def attempt(target: Target) -> Executable:
        return Executable(lower_once(graph, target, choices, device.wake_compiler), device, weights, queue)

    return within_limits(device, attempt)


class Engine:
    """Takes arrays of exactly the model's shapes. A uint8 array is a batch of photos, as [N, H, W, C]."""

    def __init__(
        self, model: Model, weights: Mapping[str, Array], device: Device, choices: Mapping[str, Any], queue: Any = None
    ) -> None:
        self.model, self.device = model, device
        with waiting(BUILDING):
            self.graph = build_graph(model)
            self.executable = _executable(self.graph, device, choices, weights, queue)
        self.program, self.queue = self.executable.program, self.executable.queue
        self._converters: dict[tuple[str, str], Executable] = {}
        self._lock = threading.RLock()
        weakref.finalize(self, _drain, self.queue)  # a driver that is still at work when Python exits may crash

    def run(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        for array in arrays.values():
            if array.itemsize == 1:
                return self._run_photos(arrays)
        return self.executable.run(arrays)

    def enqueue(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        with self._lock:
            floats = {name: x if x.dtype == np.float32 else self._convert(name, x) for name, x in arrays.items()}
            return self.executable.enqueue(floats)

    def close(self) -> None:
        with self._lock:
            for executable in (self.executable, *self._converters.values()):
                executable.close()

    def _run_photos(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        with self.device.naming_failures():
            uploaded = {name: pyopencl.array.to_device(self.queue, x) for name, x in arrays.items()}
            return {name: result.get() for name, result in self.enqueue(uploaded).items()}

    def _convert(self, name: str, array: Any) -> Any:
        key = name, STORAGE[array.dtype.name]
        if key not in self._converters:
            index = [port.name for port in self.model.inputs].index(name)
            graph, weights = _converter(self.model.inputs[index], self.graph.inputs[index], key[1])
            self._converters[key] = _executable(graph, self.device, {}, weights, self.queue)
        return self._converters[key].enqueue({"given": array})["float"]


def _converter(described: Input, port: Port, dtype: str) -> tuple[Graph, dict[str, Array]]:
    if dtype != "u8":
        given = Port("given", "given", port.shape, port.layout, dtype)
        return Graph((given,), (), (Port("float", "given", port.shape, port.layout),)), {}
    weights = dict(zip(("weight", "bias"), normalisation(described), strict=True))
    node = Node("float", "scale", {"bias": True}, ("given",), port.shape, {name: name for name in weights})
    given = Port("given", "given", port.shape, "nhwc", dtype)
    return Graph((given,), (node,), (Port("float", "float", port.shape, port.layout),)), weights


def _drain(queue: Any) -> None:
    if not forked():
        with suppress(pyopencl.Error):  # a failed device has been reported by the call that met it
            queue.finish()
