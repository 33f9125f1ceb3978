"""Time `pipeline validate` as a whole process: on real models, on long ones, and on files past each limit.

Run it as `python benchmarks/validate.py`. Each row is the median of several runs, with the most memory of any.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

MODELS = Path(__file__).parent.parent / "models"
HEAD = "format: 1\ninputs: {x: {shape: [batch, 8, 16, 16]}}\n"
PAIR = "blocks: {Pair: {params: {k: 3}, layers: [{conv: {out: $channels, kernel: $k, pad: $k // 2}}, relu]}}\n"


def written_out(layers: int) -> str:
    rows = (f"  - conv: {{name: c{i}, out: {8 + i % 500}, kernel: 3, pad: 1}}\n  - relu\n" for i in range(layers // 2))
    return HEAD + "layers:\n" + "".join(rows)


def repeated(layers: int) -> str:
    return HEAD + PAIR + f"layers: [{{Pair: {{repeat: {layers // 2}}}}}]\n"


def cases() -> Iterator[tuple[str, str, int]]:
    """A name, the file's text, and the exit status that it must give."""
    for layers in (2_000, 20_000):
        yield f"{layers:,} layers, written out", written_out(layers), 0
        yield f"{layers:,} layers, from a block", repeated(layers), 0
    yield "refused: 3 MiB", HEAD + "#" * 3 * 2**20, 1
    yield "refused: nested 500,000 deep", HEAD + "layers: " + "[" * 500_000, 1
    yield "refused: a million values", HEAD + "layers: [" + "1," * 1_000_000 + "]", 1
    yield "refused: 20,002 layers, written out", written_out(20_002), 1
    yield "refused: a repeat of 10⁹", repeated(2 * 10**9), 1
    doubling = "".join(f"  a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(50))
    yield "refused: aliases that double", HEAD + "params:\n  a0: &a0 relu\n" + doubling, 1
    nest = "blocks:\n  Outer: {layers: [Inner: {repeat: $n}]}\n  Inner: {layers: [conv: {out: 8, kernel: $n / $n}]}\n"
    yield "refused: repeats set by a parameter", HEAD + nest + "params: {n: 999}\nlayers: [{Outer: {repeat: $n}}]", 1


def measure(name: str, path: Path, status: int, runs: int) -> None:
    seconds, kibibytes = [], 0
    for _ in range(runs):
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "pipeline", "validate", path], stdout=subprocess.DEVNULL)
        _, ending, usage = os.wait4(process.pid, 0)
        seconds.append(time.perf_counter() - start)
        kibibytes = max(kibibytes, usage.ru_maxrss)
        process.returncode = os.waitstatus_to_exitcode(ending)
        if process.returncode != status:
            sys.exit(f"{name}: the exit status is {process.returncode}, not {status}")
    print(f"| {name} | {statistics.median(seconds):.2f} | {kibibytes / 1024:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    runs = parser.parse_args().runs
    print("| file | seconds | MiB |\n|---|---|---|")
    measure("ResNet-50", MODELS / "resnet50.yaml", 0, runs)
    with tempfile.TemporaryDirectory() as scratch:
        for index in range(200):
            shutil.copy(MODELS / "resnet50.yaml", Path(scratch, f"{index}.yaml"))
        measure("200 copies of it", Path(scratch), 0, runs)
        for name, text, status in cases():
            path = Path(scratch, "case.yaml")
            path.write_text(text, "utf-8")
            measure(name, path, status, runs)


if __name__ == "__main__":
    main()
