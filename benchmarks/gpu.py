"""Race an NVIDIA GPU's kernels against torch.compile with freezing, channels-last and a CUDA graph.

Input and output are on the device, with one wait for each run. Every case compiles in a process of its own, side by
side; then they are timed one at a time.
"""

import argparse
import multiprocessing
import os
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from multiprocessing.connection import Connection

import numpy as np
import pyopencl.array
import torch
from bounds import print_bounds
from cases import Case, parser
from race import milliseconds, print_heading, print_means, print_row, race, speedup

import pipeline

TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
Runner = Callable[[], object]


class Compiled:
    """The peer gets its input already in its own type and layout."""

    def __init__(self, case: Case, dtype: str, tf32: bool) -> None:
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = tf32
        form = {"device": "cuda", "dtype": TYPES[dtype], "memory_format": torch.channels_last}
        self.x, self.host = torch.tensor(case.x).to(**form), torch.from_numpy(case.x)
        self.module = torch.compile(case.module.to(**form), options={"freezing": True})
        with torch.no_grad():
            self.module(self.x)

    def capture(self) -> None:
        """Call it in a new thread, for which cuDNN has no plans yet, while nothing else disturbs its trials."""
        torch.backends.cudnn.benchmark = True
        self.graph = torch.cuda.CUDAGraph()
        with torch.no_grad():
            self.module(self.x)
            with torch.cuda.graph(self.graph):
                self.y = self.module(self.x)

    def on_device(self) -> None:
        self.graph.replay()
        torch.cuda.synchronize()

    def from_numpy(self) -> np.ndarray:
        self.x.copy_(self.host.cuda())
        self.graph.replay()
        return self.y.float().cpu().numpy()


def on_device(net: pipeline.Pipeline, x: np.ndarray) -> Runner:
    array = pyopencl.array.to_device(net.queue, x)
    return lambda: (net(array), net.queue.finish())


def ceilings(dtype: str) -> tuple[float, float]:
    """What a large matrix product and a large copy reach. Our f32 takes three TF32 products."""
    torch.backends.cuda.matmul.allow_tf32 = True
    square = torch.randn(8192, 8192, device="cuda", dtype=TYPES[dtype])
    source, copied = torch.randn(2, 2**28, device="cuda")
    work = {"product": lambda: square @ square, "copy": lambda: copied.copy_(source)}
    times = race({name: lambda run=run: (run(), torch.cuda.synchronize()) for name, run in work.items()}, 0)
    return 2 * 8192**3 / min(times["product"]) / (3 if dtype == "f32" else 1), 2 * source.nbytes / min(times["copy"])


def work(name: str, batch: int, dtype: str, flags: argparse.Namespace, parent: Connection) -> None:
    torch.set_num_threads(1)
    case = Case(name, batch)
    net = case.load("gpu", dtype=dtype, portable=flags.portable)
    runners = {"ours": on_device(net, case.x)}
    if flags.tuning:
        runners["tuned"] = on_device(
            case.load("gpu", dtype=dtype, portable=flags.portable, tuning=flags.tuning), case.x
        )
    peer = Compiled(case, dtype, flags.tf32)
    runners |= {"peer": peer.on_device, "ours, NumPy": lambda: net(case.x), "peer, NumPy": peer.from_numpy}
    parent.send("ready")
    parent.recv()
    ThreadPoolExecutor(1).submit(peer.capture).result()
    times = race(runners, flags.seconds, pause=0)
    ratio, shown = speedup(times["peer"], times["ours"])
    print_row(
        *(name, dtype, batch, milliseconds(times["ours"]), case.error(net(case.x))),
        *(milliseconds(times["peer"]), case.error(peer.from_numpy()), shown),
        f"{speedup(times['peer, NumPy'], times['ours, NumPy'])[0]:.2f}",
        *([speedup(times["peer"], times["tuned"])[1]] if flags.tuning else []),
    )
    if flags.bounds and batch > 1 and name == flags.models[0]:
        print_bounds(net, case.x, *ceilings(dtype))
    parent.send(ratio)


def main() -> None:
    arguments = parser(__doc__, [1, 64], ["f16", "f32"])
    arguments.add_argument("--tf32", action="store_true", help="let the peer use TF32, which misses our accuracy")
    flags = arguments.parse_args()
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    spawn, workers = multiprocessing.get_context("spawn"), []
    for dtype, name, batch in product(flags.dtype, flags.models, flags.batch):
        mine, theirs = spawn.Pipe()
        spawn.Process(target=work, args=(name, batch, dtype, flags, theirs), daemon=True).start()
        theirs.close()
        workers.append((dtype, mine))
    ready = []
    for dtype, worker in workers:
        try:
            worker.recv()
            ready.append((dtype, worker))
        except EOFError:
            print("a case failed, and is left out of the means")
    headings = ["model", "type", "batch", "ours, ms", "error", "peer, ms", "its error", "ratio", "NumPy to NumPy"]
    print_heading(*headings, *["tuned ratio"] * bool(flags.tuning))
    ratios = defaultdict(list)
    for dtype, worker in ready:
        worker.send("go")
        ratios[dtype].append(worker.recv())
    print_means(ratios)


if __name__ == "__main__":
    main()
