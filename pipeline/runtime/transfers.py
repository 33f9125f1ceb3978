"""Getting the caller's NumPy arrays to and from the device."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pyopencl as cl

from pipeline.layers.kind import Array
from pipeline.runtime.buffers import Buffers
from pipeline.runtime.devices import Device

_CHUNK = 2 << 20  # bytes that one thread stages while earlier chunks are on their way
_LARGE = 18 << 20  # below this, waking threads costs more than leaving the staging to the driver


class InPlace:
    """PoCL computes in the very memory that a buffer is made from, so nothing is copied or mapped."""

    def __init__(self, buffers: Buffers) -> None:
        self._buffers, self._context = buffers, buffers.device.context

    def send(self, queue: cl.CommandQueue, inputs: Sequence[Array], outputs: Iterable[Array]) -> None:
        reads, writes = (cl.mem_flags.USE_HOST_PTR | flag for flag in (cl.mem_flags.READ_ONLY, cl.mem_flags.READ_WRITE))
        self._buffers.slots[: self._buffers.ports] = [
            *(cl.Buffer(self._context, reads, hostbuf=array.view(np.uint8)) for array in inputs),
            *(cl.Buffer(self._context, writes, hostbuf=array) for array in outputs),
        ]

    def receive(self, queue: cl.CommandQueue, outputs: Iterable[Array]) -> None:
        queue.finish()
        self._buffers.slots[: self._buffers.ports] = [None] * self._buffers.ports


class Staged:
    """Large inputs go through pinned memory, which a GPU reads several times faster than an ordinary array."""

    def __init__(self, buffers: Buffers, sizes: Sequence[int]) -> None:
        self._buffers, self._sizes = buffers, sizes
        self._resident: list[cl.Buffer] = []
        self._pinned: list[Array | None] = []

    def send(self, queue: cl.CommandQueue, inputs: Sequence[Array], outputs: Iterable[Array]) -> None:
        if not self._resident:
            self._pinned = [_pin(queue, size) if size > _LARGE else None for size in self._sizes[: len(inputs)]]
            self._resident = [cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size) for size in self._sizes]
        self._buffers.slots[: self._buffers.ports] = self._resident
        self._events = [  # dropping one would wait for its copy
            cl.enqueue_copy(queue, buffer, part, dst_offset=start, is_blocking=False)
            for array, pinned, buffer in zip(inputs, self._pinned, self._resident, strict=False)
            for start, part in _parts(array.reshape(-1).view(np.uint8), pinned)
        ]

    def receive(self, queue: cl.CommandQueue, outputs: Iterable[Array]) -> None:
        for array, buffer in zip(outputs, self._resident[len(self._pinned) :], strict=True):
            cl.enqueue_copy(queue, array, buffer)


def _parts(data: Array, pinned: Array | None) -> Iterator[tuple[int, Array]]:
    """Each with its offset, as soon as it can be sent."""
    if pinned is None:
        yield 0, data
        return
    chunks = [slice(start, start + _CHUNK) for start in range(0, len(data), _CHUNK)]
    staged = _copiers().map(np.copyto, [pinned[chunk] for chunk in chunks], [data[chunk] for chunk in chunks])
    yield from ((chunk.start, pinned[chunk]) for chunk, _ in zip(chunks, staged, strict=True))


@cache
def _copiers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(6)


def _pin(queue: cl.CommandQueue, size: int) -> Array:
    buffer = cl.Buffer(queue.context, cl.mem_flags.ALLOC_HOST_PTR, size)
    return cl.enqueue_map_buffer(queue, buffer, cl.map_flags.WRITE, 0, (size,), np.dtype(np.uint8))[0]


def transfers_for(device: Device, buffers: Buffers, sizes: Sequence[int]) -> InPlace | Staged:
    shares_memory = device.kind == "cpu" and device.is_pocl
    return InPlace(buffers) if shares_memory else Staged(buffers, sizes)
