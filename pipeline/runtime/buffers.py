"""A program's memory on the device."""

import math
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import pyopencl as cl
from pyopencl.tools import DeferredAllocator, MemoryPool

from pipeline.compiler.memory import Place
from pipeline.compiler.program import Program
from pipeline.errors import DeviceError
from pipeline.layers.kind import Array, Shape
from pipeline.operators.tensor import ITEM_BYTES, Storage, Tensor
from pipeline.runtime.devices import Device


class Buffers:
    """Numbered slots. The caller's arrays come first, and are filled in for each call."""

    def __init__(self, device: Device, ports: Sequence[Storage] = ()) -> None:
        self.device = device
        self.slots: list[cl.Buffer | None] = [None] * len(ports)
        self.ports = len(ports)
        self._places = {storage: (slot, 0) for slot, storage in enumerate(ports)}

    def allocate(self, sizes: Sequence[int], places: Mapping[Storage, Place]) -> list[cl.Buffer]:
        first = len(self.slots)
        buffers = [self._new(size) for size in sizes]
        self.slots += buffers
        self._places |= {storage: (first + place.buffer, place.offset) for storage, place in places.items()}
        return buffers

    def _new(self, size: int) -> cl.Buffer:
        if self.device.kind != "cpu":
            return cl.Buffer(self.device.context, cl.mem_flags.READ_WRITE, size)
        # NumPy asks for huge pages, which are quicker both to get and to use. The driver does not.
        aligned = aligned_empty((size,), np.uint8, least=0)
        return cl.Buffer(self.device.context, cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR, hostbuf=aligned)

    def locate(self, tensor: Tensor) -> tuple[int, int]:
        """The slot, and the offset in bytes."""
        slot, offset = self._places[tensor.storage]
        return slot, offset + tensor.offset * ITEM_BYTES[tensor.dtype]

    def find(self, storage: Storage) -> tuple[cl.Buffer, int]:
        slot, offset = self._places[storage]
        buffer = self.slots[slot]
        assert buffer is not None
        return buffer, offset

    def release(self, first: int) -> None:
        for buffer in filter(None, self.slots[first:]):
            buffer.release()
        del self.slots[first:]


def result_pool(device: Device) -> MemoryPool:
    """pyopencl prefers its immediate allocator, whose migrations crash NVIDIA's driver if threads share a queue."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Memory pools expect")
        return MemoryPool(DeferredAllocator(device.context))


def aligned_empty(shape: Shape, dtype: type[np.generic], least: int = 2**20) -> Array:
    """From `least` values on, it starts at a page: NumPy's own alignment splits every vector over two cache lines."""
    if (count := math.prod(shape)) < least:
        return np.empty(shape, dtype)
    memory = np.empty(count + 4096, dtype)
    return memory[-memory.ctypes.data % 4096 // memory.itemsize :][:count].reshape(shape)


def require_room(program: Program, device: Device) -> None:
    """Refuse a model that cannot fit, before anything is allocated."""
    memory, target = program.memory, program.target
    ports = [tensor.storage for tensor in (*program.inputs.values(), *program.outputs.values())]
    staging = [{s for s in operator.storages() if s.role == "staging"} for operator in program.operators]
    storages = [*memory.places, *memory.constants, *ports, *(storage for group in staging for storage in group)]
    largest = max(storages, key=lambda storage: storage.size)
    if largest.size > target.max_allocation:
        raise DeviceError(
            f"{largest.name} takes {_megabytes(largest.size)}, but {device.name} allows at most "
            f"{_megabytes(target.max_allocation)} in one piece: try a smaller batch"
        )
    needed = memory.arena_bytes + memory.weight_bytes + sum(storage.size for storage in ports)
    needed += max((sum(storage.size for storage in group) for group in staging), default=0)
    if needed > target.memory_bytes:
        raise DeviceError(
            f"the model needs {_megabytes(needed)}, but {device.name} has {_megabytes(target.memory_bytes)}: "
            "try a smaller batch"
        )
    if (local := max(b.local_bytes for op in program.operators for b in op.launches)) > target.local_bytes:
        raise DeviceError(
            f"a kernel needs {local:,} bytes of local memory, but {device.name} has {target.local_bytes:,}"
        )


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
