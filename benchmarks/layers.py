"""Each layer beyond the convolutions, on a small and a large tensor, beside a plain copy of the large one."""

import argparse

import numpy as np
from race import print_heading, print_row

import pipeline
from pipeline.description.reader import read_model
from pipeline.layers import elementwise

SMALL, LARGE = (1, 64, 14, 14), (32, 64, 112, 112)
TWICE = {"from": ["x", "y"]}
MOVES = {
    "reshape": {"shape": [0, 8, 8, -1]},
    "permute": {"axes": [0, 3, 2, 1]},
    "slice": {"axis": 2, "step": 2},
    "concat": TWICE,
    "stack": {"axis": 1, **TWICE},
    "channel_shuffle": {"groups": 2},
    "depth_to_space": {"block": 2},
    "space_to_depth": {"block": 2},
    "pad": {"pad": 1, "mode": "reflect"},
    "resize": {"scale": 2},
}
COMPUTES = {
    **{kind.name: TWICE if kind.arity[0] == 2 else {} for kind in elementwise.KINDS if kind.name != "identity"},
    "clip": {"min": 0},
    "prelu": {},
    "batch_norm": {"eps": 1e-5},
    "local_response_norm": {"size": 5},
    "l2_norm": {"axis": 1, "eps": 1e-12},
    "layer_norm": {"axis": 1, "eps": 1e-5},
    "instance_norm": {"eps": 1e-5},
    "group_norm": {"groups": 8, "eps": 1e-5},
    "softmax": {"axis": 1},
    "log_softmax": {"axis": 1},
    **{name: {"axis": [2, 3]} for name in ("mean", "sum", "max", "min")},
    **{name: {"axis": 1} for name in ("argmax", "argmin")},
    "global_max_pool": {},
    "max_pool": {"kernel": 3, "stride": 1, "dilation": 2},
    "avg_pool": {"kernel": 2},
    "resize linear": {"scale": 2, "mode": "linear"},
    "matmul": TWICE,
}
ROUNDS = 9


class Layer:
    """One layer as a network, with its input and its output in the same layout."""

    def __init__(self, kind: str, params: dict, shape: tuple[int, ...], layout: str, device: str | None) -> None:
        given = (shape[0], *shape[2:], shape[1]) if layout == "nhwc" else shape
        inputs = {name: {"shape": list(given), "layout": layout} for name in params.get("from", "x")}
        model = {"format": 1, "weights": "random", "inputs": inputs, "layers": [{kind: {"name": "layer", **params}}]}
        has_layout = len(read_model(model).outputs[0].shape) == 4 and kind not in ("reshape", "matmul")
        model["outputs"] = {"out": {"from": "layer", "layout": layout if has_layout else "nchw"}}
        self.net = pipeline.load(model, device=device)
        self.arrays = {name: np.random.default_rng(0).random(given, np.float32) + 0.5 for name in inputs}
        written = 4 * int(np.prod(self.net.outputs[0].shape))
        self.bytes = written + (written if kind == "slice" else sum(array.nbytes for array in self.arrays.values()))

    def seconds(self) -> float:
        return sum(self.net.engine.executable.profile(self.arrays, 3))

    def share_of(self, copy: "Layer") -> float:
        """Of the copy's bandwidth: the median of paired ratios."""
        return float(np.median([copy.seconds() / self.seconds() for _ in range(ROUNDS)])) * self.bytes / copy.bytes


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("layers", nargs="*", default=[*MOVES, *COMPUTES])
    flags.add_argument("--device")
    chosen = flags.parse_args()
    copy = Layer("identity", {}, LARGE, "nchw", chosen.device)
    print(f"a copy moves {copy.bytes / copy.seconds() / 1e9:,.0f} GB/s\n")
    print_heading("layer", "small nchw, µs", "small nhwc, µs", "large nchw ÷ copy's bandwidth", "large nhwc")
    for name in chosen.layers:
        kind, params, layouts = name.split()[0], (MOVES | COMPUTES)[name], ("nchw", "nhwc")
        small = [f"{1e6 * Layer(kind, params, SMALL, each, chosen.device).seconds():.1f}" for each in layouts]
        large = [f"{Layer(kind, params, LARGE, each, chosen.device).share_of(copy):.2f}" for each in layouts]
        print_row(name, *small, *large)


if __name__ == "__main__":
    main()
