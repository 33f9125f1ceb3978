"""Check exported networks against ONNX Runtime on the CPU, and time the two interleaved, NumPy in to NumPy out."""

import argparse
import os
import sys

import networks
import numpy as np
import onnxruntime
from race import race

import pipeline
from pipeline.graph.reference import relative_error

TOLERANCE = 1e-4


def peer_for(path: os.PathLike[str]) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # or it takes our cores between its runs
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def measure(name: str, exporter: str, batch: int, seconds: float) -> bool:
    """Print one row; return whether the results agree."""
    path = networks.export(name, exporter)
    net, peer = pipeline.load(path, device="cpu", batch=batch), peer_for(path)
    shape = (batch, *peer.get_inputs()[0].shape[1:])
    inputs = {"image": np.random.default_rng(0).standard_normal(shape, np.float32)}
    error = np.max(list(map(relative_error, net.run(inputs).values(), peer.run(None, inputs))))
    if not error <= TOLERANCE:
        print(f"| {name} | wrong | | | {error:.1e} |", flush=True)
        return False
    times = race({"ours": lambda: net.run(inputs), "peer": lambda: peer.run(None, inputs)}, seconds)
    ours, theirs = np.array(times["ours"]) * 1e3, np.array(times["peer"]) * 1e3
    ratios = theirs / ours
    resampled = np.random.default_rng(0).choice(ratios, (2000, len(ratios)))
    low, high = np.percentile(np.median(resampled, 1), [2.5, 97.5])
    ratio = f"{np.median(ratios):.2f} ({low:.2f}–{high:.2f})"
    print(f"| {name} | {np.median(ours):.1f} | {np.median(theirs):.1f} | {ratio} | {error:.1e} |", flush=True)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(networks.NETWORKS), help="These, or any timm model.")
    parser.add_argument("--exporter", choices=networks.EXPORTERS, default="dynamo")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=5, help="How long to time each network.")
    arguments = parser.parse_args()
    print("| network | ours, ms | ONNX Runtime, ms | its time ÷ ours (95%) | difference |\n|---|---|---|---|---|")
    right = [measure(name, arguments.exporter, arguments.batch, arguments.seconds) for name in arguments.names]
    sys.exit(not all(right))


if __name__ == "__main__":
    main()
