"""Race whole processes. A child's peak memory starts at its parent's, so the parent must stay small until then."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

ROOT = Path(__file__).parents[1]
OURS = ["-m", "pipeline", "run"]
PEERS = [ROOT / "benchmarks/photo_peers.py"]


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def python(arguments: Sequence[object], **variables: object) -> Cost:
    """Bytecode is kept, as it is for an installed package."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    environment |= {name: str(value) for name, value in variables.items()}
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=environment,
        cwd=ROOT,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as process:
        errors = process.stderr.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(map(str, arguments))} failed:\n{errors}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)


def race_processes(ours: Sequence[object], peer: Sequence[object], peer_name: str, rounds: int) -> tuple[Cost, Cost]:
    """Prints and returns each side's medians. Both must have run once already."""
    pairs = [(python(ours), python(peer)) for _ in range(rounds)]
    medians = [Cost(*map(statistics.median, zip(*side, strict=True))) for side in zip(*pairs, strict=True)]
    for name, cost in zip(("pipeline", peer_name), medians, strict=True):
        print(f"{name:12} {cost.seconds:7.2f} s {cost.megabytes:6.0f} MiB")
    ratios = [theirs.seconds / mine.seconds for mine, theirs in pairs]
    print(
        f"peer ÷ ours: {statistics.median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f} in {rounds} pairs"
    )
    return medians[0], medians[1]


def require_agreement(ours: Path, peer: Path, tolerance: float) -> None:
    mine, theirs = np.load(ours), np.load(peer)
    error = np.abs(mine - theirs).max() / np.abs(theirs).max()
    same, classes = (mine.argmax(1) == theirs.argmax(1)).sum(), len(set(theirs.argmax(1)))
    print(f"same top class for {same} of {len(theirs)} photos ({classes} classes); the logits differ by {error:.1e}")
    if not error <= tolerance:
        sys.exit("the results differ, so the times mean nothing")
