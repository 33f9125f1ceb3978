"""Fill a program's constants: upload the weights, then fold and pack them on the device, an operator at a time."""

from collections.abc import Mapping

import numpy as np
import pyopencl as cl

from pipeline.compiler.memory import end_to_end
from pipeline.compiler.program import Program
from pipeline.layers.kind import Array
from pipeline.operators.sources import kernel_name, single_kernels
from pipeline.runtime.buffers import Buffers
from pipeline.runtime.launchers import Separate
from pipeline.runtime.programs import build


def prepare(program: Program, buffers: Buffers, weights: Mapping[str, Array], queue: cl.CommandQueue) -> None:
    target, uploaded = program.target, set()
    # In a fixed order, so that most models share this program and find it compiled.
    bodies = sorted((body for operator in program.operators for body in operator.prepare), key=kernel_name)
    kernels = build(buffers.device, single_kernels(bodies, target)) if bodies else None
    for operator in program.operators:
        storages = [storage for storage in dict.fromkeys(operator.storages()) if storage not in uploaded]
        uploaded.update(storages)
        kept = len(buffers.slots)
        places, sizes = end_to_end(
            (storage for storage in storages if storage.role == "staging"), target.max_allocation
        )
        buffers.allocate(sizes, places)
        events = []  # each keeps its array alive until it is copied
        for storage in storages:
            if storage.content is not None:
                named = isinstance(storage.content, str)
                array = np.ascontiguousarray(weights[storage.content], np.float32) if named else storage.content  # type: ignore[index]
                buffer, offset = buffers.find(storage)
                events.append(cl.enqueue_copy(queue, buffer, array, dst_offset=offset, is_blocking=False))
        if operator.prepare:
            Separate(operator.prepare, buffers, target, kernels).enqueue(queue)
        queue.finish()
        buffers.release(kept)
