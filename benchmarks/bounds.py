"""How near a pipeline's costliest operators are to the time that their arithmetic or their memory traffic needs."""

from collections import defaultdict

import numpy as np
from race import print_heading, print_row

import pipeline


def print_bounds(net: pipeline.Pipeline, x: np.ndarray, flops: float, bandwidth: float, count: int = 10) -> None:
    """`flops` and `bandwidth` are what the device was seen to reach, for each second."""
    seconds = net.engine.executable.profile({net.inputs[0].name: x}, 15)
    alike = defaultdict(list)
    for operator, time in zip(net.operators, seconds, strict=True):
        alike[operator.config_id].append((operator, time))
    print(f"\n{net.name}, batch {net.batch}; bounds at {flops / 1e9:,.0f} GFLOP/s and {bandwidth / 1e9:,.0f} GB/s\n")
    print_heading("first layer", "times", "choice", "µs each", "bound", "bound ÷ time")
    for group in sorted(alike.values(), key=lambda group: -sum(time for _, time in group))[:count]:
        operator, time = group[0][0], np.mean([time for _, time in group])
        bound, name = max((operator.flops / flops, "arithmetic"), (operator.traffic / bandwidth, "memory"))
        print_row(
            *operator.layers[:1] or ["-"], len(group), operator.choice, f"{1e6 * time:.0f}", name, f"{bound / time:.2f}"
        )
    print()
