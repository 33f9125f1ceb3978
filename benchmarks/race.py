"""Time several functions in turns, so that they all meet the same load on the machine."""

import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

TURN = 0.05  # seconds
LEAST_ROUNDS = 7


def race(runners: Mapping[str, Callable[[], object]], seconds: float, pause: float = 0.01) -> dict[str, list[float]]:
    """For each runner, the median time of a call in each round.

    A turn begins with a pause, in which the runner before lets go of the cores, and one call that is not counted.
    """
    times: dict[str, list[float]] = {name: [] for name in runners}
    for runner in runners.values():
        runner()
    deadline, rounds = time.perf_counter() + seconds, 0
    while rounds < LEAST_ROUNDS or time.perf_counter() < deadline:
        rounds += 1
        for name, runner in runners.items():
            time.sleep(pause)
            runner()
            calls: list[float] = []
            while sum(calls) < TURN:
                start = time.perf_counter()
                runner()
                calls.append(time.perf_counter() - start)
            times[name].append(float(np.median(calls)))
    return times


def speedup(peer: Sequence[float], ours: Sequence[float]) -> tuple[float, str]:
    """The median of the paired ratios, and the same as text with its 95% bootstrap interval."""
    ratios = np.divide(peer, ours)
    medians = np.median(np.random.default_rng(0).choice(ratios, (2000, len(ratios))), axis=1)
    low, high = np.percentile(medians, [2.5, 97.5])
    return float(np.median(ratios)), f"{np.median(ratios):.2f} ({low:.2f}–{high:.2f})"


def milliseconds(times: Sequence[float]) -> str:
    return f"{1000 * np.median(times):.4g}"


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))


def print_means(ratios: Mapping[str, Sequence[float]]) -> None:
    for name, values in ratios.items():
        print(f"{name}: geometric mean {np.exp(np.log(values).mean()):.2f}, least {min(values):.2f}")
