"""The ways to run a list of bodies: each as a kernel of its own, or all from one resident kernel."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from pipeline.layers.kind import Array
from pipeline.operators.body import Body
from pipeline.operators.sources import kernel_name, resident_case, resident_kernel, single_kernels
from pipeline.operators.target import Target
from pipeline.runtime.buffers import Buffers
from pipeline.runtime.programs import build
from pipeline.runtime.targets import require_group

_RECORD_HEAD = 3  # numbers before the tensors
Launch = tuple[cl.Kernel, tuple[int], tuple[int]]


def _kernel(program: cl.Program, body: Body, buffers: Buffers) -> cl.Kernel:
    kernel = cl.Kernel(program, kernel_name(body))
    require_group(buffers.device, kernel, body.threads)
    return kernel


def _set_arguments(kernel: cl.Kernel, body: Body, buffers: Buffers, backwards: bool = False) -> Launch:
    """For `kernels/launch/single.cl`."""
    for number, argument in enumerate(body.arguments):
        slot, offset = buffers.locate(argument.tensor)
        kernel.set_arg(2 * number, buffers.slots[slot])
        kernel.set_arg(2 * number + 1, np.uint64(offset))
    for number, value in enumerate((backwards, *body.extent * body.generic), 2 * len(body.arguments)):
        kernel.set_arg(number, np.int32(value))
    return kernel, (body.tiles * body.threads,), (body.threads,)


class Once:
    """For bodies that run one time. Equal ones share a kernel object, which is slow to make."""

    def __init__(self, bodies: Sequence[Body], buffers: Buffers, target: Target) -> None:
        # In a fixed order, so that most models share this program and find it compiled.
        distinct = {kernel_name(body): body for body in sorted(bodies, key=kernel_name)}
        program = build(buffers.device, single_kernels(list(distinct.values()), target))
        self._buffers = buffers
        self._kernels = {name: _kernel(program, body, buffers) for name, body in distinct.items()}

    def launch(self, queue: cl.CommandQueue, body: Body) -> None:
        cl.enqueue_nd_range_kernel(queue, *_set_arguments(self._kernels[kernel_name(body)], body, self._buffers))


class Separate:
    """Arguments are set once, apart from the caller's arrays."""

    def __init__(self, bodies: Sequence[Body], buffers: Buffers, target: Target) -> None:
        program = build(buffers.device, single_kernels(bodies, target))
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
    """See `kernels/launch/resident.cl`."""

    def __init__(self, bodies: Sequence[Body], buffers: Buffers, target: Target) -> None:
        source, table = resident_program(bodies, buffers, target)
        self._kernel = cl.Kernel(build(buffers.device, source), "resident")
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        self._own = [cl.Buffer(buffers.device.context, flags, hostbuf=x) for x in (np.zeros(96, np.uint32), table)]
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


def _table_shape(bodies: Sequence[Body]) -> tuple[int, int]:
    return len(bodies), _RECORD_HEAD + 2 * max(len(body.arguments) for body in bodies)


def resident_program(bodies: Sequence[Body], buffers: Buffers, target: Target) -> tuple[str, Array]:
    """The kernel's source, and its table."""
    distinct = {resident_case(body): body for body in bodies}
    numbers, first = {case: number for number, case in enumerate(distinct)}, 0
    table = np.zeros(_table_shape(bodies), np.uint64)
    for row, body in zip(table, bodies, strict=True):
        tensors = [number for argument in body.arguments for number in buffers.locate(argument.tensor)]
        row[: _RECORD_HEAD + len(tensors)] = first, first + body.tiles, numbers[resident_case(body)], *tensors
        first += body.tiles

    return resident_kernel(list(distinct.values()), len(buffers.slots), table.shape, target), table


def runs_resident(bodies: Sequence[Body], buffers: Buffers, target: Target) -> bool:
    if not target.has_resident_groups:
        return "resident" in target.features
    table = 8 * math.prod(_table_shape(bodies))  # a GPU keeps it in local memory too
    return table + 8 * len(buffers.slots) + max(body.local_bytes for body in bodies) <= target.local_bytes


def launcher(bodies: Sequence[Body], buffers: Buffers, target: Target) -> Separate | Resident:
    return (Resident if runs_resident(bodies, buffers, target) else Separate)(bodies, buffers, target)
