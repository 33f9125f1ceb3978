"""Race the CPU's kernels against ONNX Runtime and OpenVINO, NumPy to NumPy, on the same threads."""

import tempfile
from collections import defaultdict
from collections.abc import Callable
from itertools import product

import numpy as np
import onnxruntime
import openvino
from bounds import print_bounds
from cases import Case, parser
from race import milliseconds, print_heading, print_means, print_row, race, speedup


def peers(case: Case, dtype: str, threads: int) -> dict[str, Callable[[], np.ndarray]]:
    with tempfile.TemporaryDirectory() as folder:
        path = case.export(folder)
        settings = {"INFERENCE_PRECISION_HINT": dtype, "INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
        request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
        found = {"OpenVINO": lambda: request.infer([case.x], share_inputs=True)[0]}
        if dtype == "f32":  # ONNX Runtime has no bf16 convolution
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads
            options.add_session_config_entry("session.force_spinning_stop", "1")
            session = onnxruntime.InferenceSession(path, options)
            found["ONNX Runtime"] = lambda: session.run(None, {"image": case.x})[0]
    return found


def ceilings() -> tuple[float, float]:
    """What NumPy's matrix product reaches on all cores, and a large copy on one."""
    square, source = np.random.default_rng(0).random((2048, 2048), np.float32), np.ones(2**26, np.float32)
    copied = np.empty_like(source)
    times = race({"product": lambda: square @ square, "copy": lambda: np.copyto(copied, source)}, 1, pause=0.2)
    return 2 * 2048**3 / min(times["product"]), 2 * source.nbytes / min(times["copy"])


def main() -> None:
    arguments = parser(__doc__, [1, 16], ["f32", "bf16"])
    arguments.add_argument("--checkpoints", action="store_true", help="run photos through the trained weights")
    flags = arguments.parse_args()
    ratios = defaultdict(list)
    headings = ["model", "type", "batch", "ours, ms", "error", "faster peer", "its ms", "its error", "ratio"]
    print_heading(*headings, *["tuned ratio"] * bool(flags.tuning))
    for dtype, name, batch in product(flags.dtype, flags.models, flags.batch):
        case = Case(name, batch, flags.checkpoints)
        net = case.load("cpu", dtype=dtype, portable=flags.portable)
        others = peers(case, dtype, net.device.cl.max_compute_units)
        runners = {"ours": lambda net=net, case=case: net(case.x), **others}
        if flags.tuning:
            tuned = case.load("cpu", dtype=dtype, portable=flags.portable, tuning=flags.tuning)
            runners["tuned"] = lambda net=tuned, case=case: net(case.x)
        times = race(runners, flags.seconds)
        peer = min(others, key=lambda peer: np.median(times[peer]))
        ratio, shown = speedup(times[peer], times["ours"])
        ratios[dtype].append(ratio)
        ours, theirs = ((milliseconds(times[side]), case.error(runners[side]())) for side in ("ours", peer))
        extra = [speedup(times[peer], times["tuned"])[1]] if flags.tuning else []
        print_row(name, dtype, batch, *ours, peer, *theirs, shown, *extra)
        if flags.bounds:
            print_bounds(net, case.x, *ceilings())
    print_means(ratios)


if __name__ == "__main__":
    main()
