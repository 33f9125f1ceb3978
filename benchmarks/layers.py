"""Each layer beyond the convolutions, on a small and a large tensor, beside a plain copy of the large one."""

import argparse

import numpy as np
from race import print_heading, print_row

import pipeline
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


def measure(kind: str, params: dict, shape: tuple[int, ...], layout: str, device: str | None) -> tuple[float, int]:
    """Seconds on the device, and the bytes that the layer has to read and write."""
    given = (shape[0], *shape[2:], shape[1]) if layout == "nhwc" else shape
    inputs = {name: {"shape": list(given), "layout": layout} for name in params.get("from", "x")}
    model = {"format": 1, "weights": "random", "inputs": inputs, "layers": [{kind: {"name": "layer", **params}}]}
    with pipeline.load(model, device=device) as probe:
        has_layout = len(probe.outputs[0].shape) == 4 and kind not in ("reshape", "matmul")
    model["outputs"] = {"out": {"from": "layer", "layout": layout if has_layout else "nchw"}}
    with pipeline.load(model, device=device) as net:
        arrays = {name: np.random.default_rng(0).random(given, np.float32) + 0.5 for name in inputs}
        written = 4 * int(np.prod(net.outputs[0].shape))
        read = written if kind == "slice" else sum(array.nbytes for array in arrays.values())
        return sum(net.engine.executable.profile(arrays, 7)), read + written


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("layers", nargs="*", default=[*MOVES, *COMPUTES])
    flags.add_argument("--device")
    chosen = flags.parse_args()
    seconds, moved = measure("identity", {}, LARGE, "nchw", chosen.device)
    copy = moved / seconds
    print(f"a copy moves {copy / 1e9:,.0f} GB/s\n")
    print_heading("layer", "small nchw, µs", "small nhwc, µs", "large nchw ÷ copy's bandwidth", "large nhwc")
    for name in chosen.layers:
        kind, params, layouts = name.split()[0], (MOVES | COMPUTES)[name], ("nchw", "nhwc")
        small, large = (
            [measure(kind, params, shape, each, chosen.device) for each in layouts] for shape in (SMALL, LARGE)
        )
        print_row(
            name, *(f"{1e6 * time:.1f}" for time, _ in small), *(f"{size / time / copy:.2f}" for time, size in large)
        )


if __name__ == "__main__":
    main()
