"""Check exported networks against ONNX Runtime on the CPU, and time the two interleaved, NumPy in to NumPy out."""

import argparse
import os
import sys

import networks
import numpy as np
import onnxruntime
from race import milliseconds, print_heading, print_row, race, speedup

import pipeline
from pipeline.graph.reference import relative_error

TOLERANCE = 1e-4


def peer_for(path: os.PathLike[str]) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it takes our cores between its runs
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def measure(name: str, exporter: str, batch: int, seconds: float) -> bool:
    """Print one row; return whether the results agree."""
    path = networks.export(name, exporter)
    net, peer = pipeline.load(path, device="cpu", batch=batch), peer_for(path)
    shape = (batch, *peer.get_inputs()[0].shape[1:])
    inputs = {"image": np.random.default_rng(0).standard_normal(shape, np.float32)}
    error = np.max(list(map(relative_error, net.run(inputs).values(), peer.run(None, inputs))))
    if not error <= TOLERANCE:
        print_row(name, "wrong", "", "", f"{error:.1e}")
        return False
    times = race({"ours": lambda: net.run(inputs), "peer": lambda: peer.run(None, inputs)}, seconds)
    ours, theirs = times["ours"], times["peer"]
    print_row(name, milliseconds(ours), milliseconds(theirs), speedup(theirs, ours)[1], f"{error:.1e}")
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(networks.NETWORKS), help="These, or any timm model.")
    parser.add_argument("--exporter", choices=networks.EXPORTERS, default="dynamo")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=5, help="How long to time each network.")
    arguments = parser.parse_args()
    print_heading("network", "ours, ms", "ONNX Runtime, ms", "its time ÷ ours", "difference")
    right = [measure(name, arguments.exporter, arguments.batch, arguments.seconds) for name in arguments.names]
    sys.exit(not all(right))


if __name__ == "__main__":
    main()
