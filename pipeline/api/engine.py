"""A model built for one batch size, and the small programs in front of it that convert inputs on the device."""

import threading
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from pipeline.compiler.lowering import lower
from pipeline.description.model import Input, Model
from pipeline.graph.build import build_graph
from pipeline.graph.graph import Graph, Node, Port
from pipeline.layers.kind import Array
from pipeline.runtime.devices import Device, forked
from pipeline.runtime.executable import Executable
from pipeline.runtime.targets import describe

STORAGE = {"float16": "f16", "bfloat16": "bf16", "uint8": "u8"}


class Engine:
    """Takes arrays of exactly the model's shapes. A uint8 array is a batch of photos, as [N, H, W, C]."""

    def __init__(self, model: Model, weights: Mapping[str, Array], device: Device, queue: Any = None) -> None:
        self.model, self.device, self.target = model, device, describe(device)
        self.graph = build_graph(model)
        self.program = lower(self.graph, self.target)
        self.executable = Executable(self.program, device, weights, queue)
        self.queue = self.executable.queue
        self._converters: dict[tuple[str, str], Executable] = {}
        self._uploads: Any = None
        self._lock = threading.Lock()
        self._unsaved = True
        weakref.finalize(self, _drain, self.queue)  # a driver that is still at work when Python exits may crash

    def run(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        for array in arrays.values():
            if array.itemsize == 1:
                results = {name: result.get() for name, result in self.enqueue(self._upload(arrays)).items()}
                break
        else:
            results = self.executable.run(arrays)
        if self._unsaved:
            self._unsaved = False
            self.device.keep_kernels()
        return results

    def enqueue(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        with self._lock:
            floats = {
                name: array if array.dtype == np.float32 else self._convert(name, array) for name, array in arrays.items()
            }
            return self.executable.enqueue(floats)

    def close(self) -> None:
        _drain(self.queue)
        for executable in (self.executable, *self._converters.values()):
            executable.close()

    def _upload(self, arrays: Mapping[str, Array]) -> dict[str, Any]:
        """On a queue of its own, so that it overlaps the batch that another thread is running."""
        import pyopencl
        import pyopencl.array

        self._uploads = self._uploads or pyopencl.CommandQueue(self.device.context)
        return {name: pyopencl.array.to_device(self._uploads, x).with_queue(self.queue) for name, x in arrays.items()}

    def _convert(self, name: str, array: Any) -> Any:
        key = name, STORAGE[array.dtype.name]
        if key not in self._converters:
            index = [port.name for port in self.model.inputs].index(name)
            graph, weights = _converter(self.model.inputs[index], self.graph.inputs[index], key[1])
            self._converters[key] = Executable(lower(graph, self.target), self.device, weights, self.queue)
            self._unsaved = True
        return self._converters[key].enqueue({"given": array})["float"]


def _converter(described: Input, port: Port, dtype: str) -> tuple[Graph, dict[str, Array]]:
    if dtype != "u8" or described.image is None:
        given = Port("given", "given", port.shape, port.layout, dtype)
        return Graph((given,), (), (Port("float", "given", port.shape, port.layout),)), {}
    mean, std = (np.broadcast_to(values, port.shape[1]) for values in (described.image.mean, described.image.std))
    weights = {"weight": (1 / (255 * std)).astype(np.float32), "bias": (-mean / std).astype(np.float32)}
    node = Node("float", "scale", {"bias": True}, ("given",), port.shape, {name: name for name in weights})
    given = Port("given", "given", port.shape, "nhwc", dtype)
    return Graph((given,), (node,), (Port("float", "float", port.shape, port.layout),)), weights


def _drain(queue: Any) -> None:
    if not forked():
        queue.finish()
