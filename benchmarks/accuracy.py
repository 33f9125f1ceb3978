"""Our error beside PyTorch's in the same type, on the public checkpoints and crops of the test photos."""

import argparse
import copy

import numpy as np
import timm
import torch
from cases import SHIPPED, crops
from race import print_heading, print_row

import pipeline
from pipeline.api.blueprint import Blueprint
from pipeline.graph.reference import relative_error

TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def mean_error(results: np.ndarray, references: np.ndarray) -> float:
    return float(np.mean([relative_error(*pair) for pair in zip(results, references, strict=True)]))


@torch.no_grad()
def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("models", nargs="*", default=list(SHIPPED))
    flags.add_argument("--dtype", nargs="+", default=list(TYPES))
    flags.add_argument("--weights", help="default: the checkpoints")
    chosen, x = flags.parse_args(), crops(6)
    print_heading("model", "type", "our error", "PyTorch's", "ratio")
    for name in chosen.models:
        module, weights = timm.create_model(SHIPPED[name]).eval(), Blueprint(name, weights=chosen.weights).weights
        module.load_state_dict({key: torch.tensor(weights[key]) for key in weights}, strict=False)
        reference = copy.deepcopy(module).double()(torch.tensor(x).double()).numpy()
        for dtype in chosen.dtype:
            with pipeline.load(name, dtype=dtype, weights=chosen.weights, outputs=["logits"]) as net:
                ours = mean_error(net(x), reference)
                form = {"device": "cuda" if net.device.kind == "gpu" else "cpu", "dtype": TYPES[dtype]}
            theirs = copy.deepcopy(module).to(**form)(torch.tensor(x).to(**form)).double().cpu().numpy()
            theirs = mean_error(theirs, reference)
            print_row(name, dtype, f"{ours:.1e}", f"{theirs:.1e}", f"{ours / theirs:.2f}")


if __name__ == "__main__":
    main()
