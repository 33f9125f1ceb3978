"""Fill a program's constants: upload the weights, then fold and pack them on the device, an operator at a time."""

from collections.abc import Mapping
from itertools import zip_longest

import numpy as np
import pyopencl as cl

from pipeline.compiler.memory import end_to_end
from pipeline.compiler.program import Program
from pipeline.layers.kind import Array
from pipeline.operators.tensor import Storage
from pipeline.runtime.buffers import Buffers
from pipeline.runtime.launchers import Once


def prepare(program: Program, buffers: Buffers, weights: Mapping[str, Array], queue: cl.CommandQueue) -> None:
    target, operators, uploaded = program.target, program.operators, set[Storage]()

    # The operators take turns in the same staging memory.
    plans = [
        end_to_end((s for s in each.storages() if s.role == "staging"), target.max_allocation) for each in operators
    ]
    sizes = [max(needs) for needs in zip_longest(*(sizes for _, sizes in plans), fillvalue=0)]
    kept = len(buffers.slots)
    buffers.allocate(sizes, {storage: place for places, _ in plans for storage, place in places.items()})
    try:
        kernels = Once(program.preparing, buffers) if program.preparing.bodies else None
        for operator in operators:
            events = []  # each keeps its array alive until it is copied
            for storage in operator.storages():
                if storage.content is not None and storage not in uploaded:
                    uploaded.add(storage)
                    content, (buffer, offset) = storage.content, buffers.find(storage)
                    array = np.ascontiguousarray(weights[content], np.float32) if isinstance(content, str) else content
                    events.append(cl.enqueue_copy(queue, buffer, array, dst_offset=offset, is_blocking=False))
            for body in operator.prepare:
                assert kernels
                kernels.launch(queue, body)
    finally:
        queue.finish()
    buffers.release(kept)
