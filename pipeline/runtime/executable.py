"""A program on a device: built, its weights prepared, and ready to run."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import accumulate, pairwise
from time import perf_counter
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array

from pipeline.compiler.program import Program
from pipeline.errors import UsageError
from pipeline.layers.kind import Array
from pipeline.operators.operator import Operator
from pipeline.operators.tensor import Tensor
from pipeline.runtime.buffers import Buffers, aligned_empty, require_room, result_pool
from pipeline.runtime.devices import Device, refuse_fork, spare_in_forks
from pipeline.runtime.launchers import launcher
from pipeline.runtime.preparation import prepare
from pipeline.runtime.transfers import transfers_for

_STORED_AS = {"f32": np.float32, "f16": np.float16, "bf16": np.uint16, "u8": np.uint8}


class Executable:
    def __init__(
        self, program: Program, device: Device, weights: Mapping[str, Array], queue: cl.CommandQueue | None = None
    ) -> None:
        require_room(program, device)
        self.program, self.device = program, device
        spare_in_forks(self)
        self._inputs = list(program.inputs)
        self._outputs = {port.name: port.array_shape for port in program.graph.outputs}
        self._lock, self._closed = threading.RLock(), False
        counts = accumulate((len(operator.launches) for operator in program.operators), initial=0)
        self._parts = [range(*ends) for ends in pairwise(counts)]
        ports = [tensor.storage for tensor in (*program.inputs.values(), *program.outputs.values())]
        self.buffers, memory = Buffers(device, ports), program.memory
        with self.device.naming_failures():
            self.queue = queue or cl.CommandQueue(device.context)
            self.arena = self.buffers.allocate(memory.arena_buffers, memory.places)
            self.buffers.allocate(memory.constant_buffers, memory.constants)
            prepare(program, self.buffers, weights, self.queue)
            self._launcher = launcher(program.running, self.buffers)
            self._transfers = transfers_for(device, self.buffers, [storage.size for storage in ports])
            self._pool = result_pool(device)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Inputs are contiguous, and of their ports' shapes and types."""
        with self._lock:
            self._require_open()
            outputs = self._new_outputs()
            try:
                self._transfers.send(self.queue, [inputs[name] for name in self._inputs], outputs.values())
                self._launcher.enqueue(self.queue)
                self._transfers.receive(self.queue, outputs.values())
            except BaseException:  # the device may be using arrays that are about to be freed
                with self.device.naming_failures():
                    self.queue.finish()
                    raise
            return outputs

    def enqueue(self, inputs: Mapping[str, cl.array.Array]) -> dict[str, cl.array.Array]:
        """Inputs are contiguous and start their buffers. Returns without waiting."""
        with self._lock:
            self._require_open()
            try:
                slots: list[Any] = [inputs[name].base_data for name in self._inputs]
                results = [self._pool(tensor.storage.size) for tensor in self.program.outputs.values()]
                self.buffers.slots[: self.buffers.ports] = slots + results
                event = self._launcher.enqueue(self.queue)[-1]
                self.queue.flush()
            except cl.Error:  # entering this beforehand would delay the launch
                with self.device.naming_failures():
                    raise
            return {
                name: cl.array.Array(self.queue, shape, np.float32, data=data, events=[event])
                for (name, shape), data in zip(self._outputs.items(), results, strict=True)
            }

    def profile(self, inputs: Mapping[str, Array], repeats: int) -> list[float]:
        """Each operator's median time in seconds, from OpenCL's events."""
        with self._stepping(inputs):
            queue = cl.CommandQueue(self.device.context, properties=cl.command_queue_properties.PROFILING_ENABLE)
            runs = [[self._launcher.enqueue(queue, part) for part in self._parts] for _ in range(repeats + 1)]
            queue.finish()
            times = [[sum(e.profile.end - e.profile.start for e in events) for events in run] for run in runs[1:]]
            return (np.median(times, axis=0) * 1e-9).tolist()

    def time(self, inputs: Mapping[str, Array], seconds: float) -> list[float]:
        """The times of whole runs with the data already on the device, for about this long."""
        times: list[float] = []
        with self._stepping(inputs):
            while sum(times) < seconds or len(times) < 2:
                start = perf_counter()
                self._launcher.enqueue(self.queue)
                self.queue.finish()
                times.append(perf_counter() - start)
        return times[1:]

    def trace(self, inputs: Mapping[str, Array]) -> Iterator[tuple[Operator, Array]]:
        """Run one operator at a time, and read each one's result."""
        with self._stepping(inputs):
            for operator, part in zip(self.program.operators, self._parts, strict=True):
                self._launcher.enqueue(self.queue, part)
                yield operator, self.read(operator.output)

    def read(self, tensor: Tensor) -> Array:
        """What a tensor now holds, as float32."""
        dtype = np.dtype(_STORED_AS[tensor.dtype])
        stored = np.empty(tensor.storage.size, np.uint8)
        buffer, offset = self.buffers.find(tensor.storage)
        cl.enqueue_copy(self.queue, stored, buffer, src_offset=offset)
        sizes, strides = ([mode[part] for axis in tensor.axes for mode in axis] for part in (0, 1))
        view = np.ndarray(
            sizes, dtype, stored, tensor.offset * dtype.itemsize, [step * dtype.itemsize for step in strides]
        )
        if tensor.dtype == "bf16":
            view = (view.astype(np.uint32) << 16).view(np.float32)
        return view.astype(np.float32).reshape(tensor.shape)

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                self._closed = True
                with suppress(cl.Error):  # a failed device has been reported by the call that met it
                    self.queue.finish()
                self.buffers.release(self.buffers.ports)
                self.buffers.slots.clear()
                self._pool.stop_holding()
                del self._launcher, self._transfers

    def _new_outputs(self) -> dict[str, Array]:
        return {name: aligned_empty(shape, np.float32) for name, shape in self._outputs.items()}

    def _require_open(self) -> None:
        refuse_fork()
        if self._closed:
            raise UsageError("the pipeline is closed")

    @contextmanager
    def _stepping(self, inputs: Mapping[str, Array]) -> Iterator[None]:
        with self._lock, self.device.naming_failures():
            self._require_open()
            outputs = self._new_outputs()
            self._transfers.send(self.queue, [inputs[name] for name in self._inputs], outputs.values())
            self.queue.finish()
            try:
                yield
            finally:
                self.queue.finish()
