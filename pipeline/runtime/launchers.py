"""The ways to run a list of bodies: each as a kernel of its own, or all from one resident kernel."""

from typing import Any

import numpy as np
import pyopencl as cl

from pipeline.compiler.launching import Launches, table_shape
from pipeline.layers.kind import Array
from pipeline.operators.body import Body
from pipeline.operators.sources import kernel_name
from pipeline.runtime.buffers import Buffers
from pipeline.runtime.programs import build
from pipeline.runtime.targets import require_group

Launch = tuple[cl.Kernel, tuple[int], tuple[int]]


def _kernel(program: cl.Program, body: Body, buffers: Buffers) -> cl.Kernel:
    kernel = cl.Kernel(program, kernel_name(body))
    require_group(buffers.device, kernel, body.threads)
    return kernel


def _arguments(body: Body, buffers: Buffers, backwards: bool = False) -> list[Any]:
    """For `kernels/launch/single.cl`."""
    places = (buffers.locate(argument.tensor) for argument in body.arguments)
    tensors = [each for slot, offset in places for each in (buffers.slots[slot], np.uint64(offset))]
    return [*tensors, *map(np.int32, (backwards, *body.extent * body.generic))]


def _set_arguments(kernel: cl.Kernel, body: Body, buffers: Buffers, backwards: bool = False) -> Launch:
    kernel.set_args(*_arguments(body, buffers, backwards))
    return kernel, (body.tiles * body.threads,), (body.threads,)


class Once:
    """For bodies that run one time. Equal ones share a kernel object, which is slow to make."""

    def __init__(self, launches: Launches, buffers: Buffers) -> None:
        distinct = {kernel_name(body): body for body in launches.bodies}
        program = build(buffers.device, launches.source)
        self._buffers = buffers
        self._kernels = {name: _kernel(program, body, buffers) for name, body in distinct.items()}
        for name, body in distinct.items():  # pyopencl takes ten times as long to find a number's type itself
            self._kernels[name].set_arg_types([getattr(each, "dtype", None) for each in _arguments(body, buffers)])

    def launch(self, queue: cl.CommandQueue, body: Body) -> None:
        cl.enqueue_nd_range_kernel(queue, *_set_arguments(self._kernels[kernel_name(body)], body, self._buffers))


class Separate:
    """Arguments are set once, apart from the caller's arrays."""

    def __init__(self, launches: Launches, buffers: Buffers) -> None:
        program, bodies = build(buffers.device, launches.source), launches.bodies
        self._buffers = buffers
        # Every second launch runs backwards, and so starts on what the one before left in the cache.
        self._launches = [
            _set_arguments(_kernel(program, body, buffers), body, buffers, backwards=turn % 2 == 1)
            for turn, body in enumerate(bodies)
        ]
        self._ports = [
            (kernel, 2 * number, slot)
            for (kernel, _, _), body in zip(self._launches, bodies, strict=True)
            for number, argument in enumerate(body.arguments)
            if (slot := buffers.locate(argument.tensor)[0]) < buffers.ports
        ]

    def enqueue(self, queue: cl.CommandQueue, part: range | None = None) -> list[cl.Event]:
        for kernel, number, slot in self._ports:
            kernel.set_arg(number, self._buffers.slots[slot])
        launches = self._launches if part is None else self._launches[part.start : part.stop]
        return [cl.enqueue_nd_range_kernel(queue, *launch) for launch in launches]


class Resident:
    """See `kernels/launch/record.cl`."""

    def __init__(self, launches: Launches, buffers: Buffers) -> None:
        bodies, target, table = launches.bodies, launches.target, resident_table(launches, buffers)
        self._kernel = cl.Kernel(build(buffers.device, launches.source), "resident")
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        counters = np.zeros((2 + target.units, 32), np.uint32)
        self._own = [cl.Buffer(buffers.device.context, flags, hostbuf=x) for x in (counters, table)]
        for number, buffer in enumerate(self._own):
            self._kernel.set_arg(number, buffer)
        for slot in range(buffers.ports, len(buffers.slots)):
            self._kernel.set_arg(4 + slot, buffers.slots[slot])
        if target.is_cpu:
            scratch: Any = cl.LocalMemory(max(body.local_bytes for body in bodies) + 16)
            self._kernel.set_arg(4 + len(buffers.slots), scratch)
        self._buffers, self._all, self._part = buffers, range(len(bodies)), range(0)
        self._sizes = (min(target.units, max(body.tiles for body in bodies)) * target.group,), (target.group,)

    def enqueue(self, queue: cl.CommandQueue, part: range | None = None) -> list[cl.Event]:
        kernel, part = self._kernel, self._all if part is None else part
        if not part:
            return []
        if part != self._part:
            kernel.set_arg(2, np.uint32(part.start))
            kernel.set_arg(3, np.uint32(part.stop))
            self._part = part
        for slot in range(self._buffers.ports):
            kernel.set_arg(4 + slot, self._buffers.slots[slot])
        return [cl.enqueue_nd_range_kernel(queue, kernel, *self._sizes)]


def resident_table(launches: Launches, buffers: Buffers) -> Array:
    table, first = np.zeros(table_shape(launches.bodies), np.uint64), 0
    for row, body, case in zip(table, launches.bodies, launches.cases, strict=True):
        tensors = [number for argument in body.arguments for number in buffers.locate(argument.tensor)]
        record = first, first + body.tiles, case, *tensors
        row[: len(record)] = record
        first += body.tiles
    return table


def launcher(launches: Launches, buffers: Buffers) -> Separate | Resident:
    return (Resident if launches.cases else Separate)(launches, buffers)
