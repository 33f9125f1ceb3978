"""How long `pipeline run resnet50 cat.jpg` takes on the CPU, against ONNX Runtime, and what a call costs the host."""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path
from processes import OURS, PEERS, ROOT, python, race_processes, require_agreement

MODEL, CAT = "resnet50", ROOT / "tests/data/photos/cat.jpg"
THREE_LAYERS = {
    "format": 1,
    "weights": "random",
    "inputs": {"x": {"shape": ["batch", 64]}},
    "layers": [{"dense": {"out": 64}}, {"dense": {"out": 64}}, {"dense": {"out": 10}}],
}


def whole_processes(folder: Path, rounds: int) -> None:
    python([*PEERS, "prepare", MODEL, folder])
    ours = [*OURS, MODEL, CAT, "--device", "cpu", "-o", folder / "ours.npy"]
    peer = [*PEERS, "onnxruntime", MODEL, folder, "--photos", CAT, "--logits", folder / "peer.npy"]
    for arguments in (ours, peer):
        python(arguments)
    hub = os.environ.get("HF_HOME") or user_cache_path("huggingface")
    cold = [python(ours, XDG_CACHE_HOME=folder / f"empty-{n}", HF_HOME=hub) for n in range(3)]
    print(
        "with only the checkpoint cached:", ", ".join(f"{cost.seconds:.2f} s {cost.megabytes:.0f} MiB" for cost in cold)
    )
    race_processes(ours, peer, "onnxruntime", rounds)
    require_agreement(folder / "ours.npy", folder / "peer.npy", 2e-4)


def median_microseconds(call: Callable[[], object], clock: Callable[[], float], count: int) -> float:
    times = []
    for _ in range(count):
        start = clock()
        call()
        times.append(clock() - start)
    return 1e6 * statistics.median(times)


def calls() -> None:
    import pipeline

    with pipeline.load(THREE_LAYERS, device="cpu") as net:
        x = np.ones((1, 64), np.float32)
        print(f"three layers answer in {median_microseconds(lambda: net(x), time.perf_counter, 5000):.0f} µs")
    with pipeline.load(MODEL, device="cpu") as net:
        image = np.ones(net.inputs[0].shape, np.float32)
        host = median_microseconds(lambda: net(image), time.thread_time, 30)  # the driver's threads do the computing
        launches = sum(len(operator.launches) for operator in net.operators)
        print(
            f"a call of {MODEL} costs its thread {host:.0f} µs: {host / launches:.1f} µs for each of {launches} steps"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="pairs of runs")
    rounds = parser.parse_args().rounds
    print(f"{len(os.sched_getaffinity(0))} cores")
    with tempfile.TemporaryDirectory() as folder:
        whole_processes(Path(folder), rounds)
    calls()


if __name__ == "__main__":
    main()
