"""Time a loaded model, whole and operator by operator."""

import statistics
import time

import numpy as np

from pipeline.api.net import Pipeline
from pipeline.description.model import Model
from pipeline.layers.kind import Array
from pipeline.tools.plan import Record, describe_operator

WARM_UP = 2  # calls: the first may build kernels


def random_inputs(model: Model) -> dict[str, Array]:
    random = np.random.default_rng(0)
    return {port.name: random.standard_normal(port.shape, np.float32) for port in model.inputs}


def bench(net: Pipeline, repeats: int) -> Record:
    """The whole is timed by the host's clock, NumPy to NumPy; the operators by the device's."""
    engine = net.engine
    inputs = random_inputs(engine.model)
    calls = []
    for _ in range(WARM_UP + repeats):
        start = time.perf_counter()
        engine.run(inputs)
        calls.append(time.perf_counter() - start)
    calls = calls[WARM_UP:]
    median = statistics.median(calls)
    times = engine.executable.profile(inputs, repeats)
    total = sum(times)
    operators = [
        describe_operator(index, operator)
        | {
            "seconds": seconds,
            "share": seconds and seconds / total,
            "gflops": seconds and operator.flops / seconds / 1e9,
            "gbytes_per_second": seconds and operator.traffic / seconds / 1e9,
        }
        for index, (operator, seconds) in enumerate(zip(net.operators, times, strict=True))
    ]
    return {
        "model": net.name,
        "device": net.device.name,
        "batch": net.batch,
        "repeats": repeats,
        "median_seconds": median,
        "least_seconds": min(calls),
        "most_seconds": max(calls),
        "rows_per_second": net.batch / median,
        "device_seconds": total,
        "gflops": sum(operator.flops for operator in net.operators) / median / 1e9,
        "operators": operators,
    }
