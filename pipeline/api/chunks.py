"""Run any number of independent rows through an engine that was built for a fixed number."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pyopencl import enqueue_copy, enqueue_fill_buffer
from pyopencl.array import empty

from pipeline.api.engine import Engine
from pipeline.layers.kind import Array


def run_in_chunks(engine: Engine, arrays: Mapping[str, Array], rows: int, batch: int) -> dict[str, Array]:
    batched = [port.name for port in engine.model.inputs if port.batched]
    results = {port.name: np.empty((rows, *port.shape[1:]), np.float32) for port in engine.model.outputs}
    for start in range(0, rows, batch):
        count, chunk = min(batch, rows - start), dict(arrays)
        for name in batched:
            chunk[name] = part = arrays[name][start : start + count]
            if count < batch:
                chunk[name] = np.zeros((batch, *part.shape[1:]), part.dtype)
                chunk[name][:count] = part
        for name, result in engine.run(chunk).items():
            results[name][start : start + count] = result[:count]
    return results


def enqueue_in_chunks(engine: Engine, arrays: Mapping[str, Any], rows: int, batch: int) -> dict[str, Any]:
    def copy_rows(to: Any, to_row: int, source: Any, row: int, count: int) -> None:
        size = source.nbytes // len(source)
        enqueue_copy(
            queue, to.data, source.data, byte_count=count * size, src_offset=row * size, dst_offset=to_row * size
        )

    queue = engine.queue
    staged: dict[str, Any] = {
        port.name: empty(queue, port.shape, arrays[port.name].dtype) for port in engine.model.inputs if port.batched
    }
    for array in staged.values():
        enqueue_fill_buffer(queue, array.data, np.zeros(1, np.uint8), 0, array.nbytes)
    results = {port.name: empty(queue, (rows, *port.shape[1:]), np.float32) for port in engine.model.outputs}
    for start in range(0, rows, batch):
        count = min(batch, rows - start)
        for name, array in staged.items():
            copy_rows(array, 0, arrays[name], start, count)
        for name, result in engine.enqueue({**arrays, **staged}).items():
            copy_rows(results[name], start, result, 0, count)
    return results
