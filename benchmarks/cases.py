"""One network, as timm's module and as ours, with the same weights, and the flags that choose such cases."""

import argparse
import copy
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

import pipeline
from pipeline.api.blueprint import Blueprint
from pipeline.graph.reference import relative_error

PHOTOS = Path(__file__).parent.parent / "tests" / "data" / "photos"
SHIPPED = {
    "resnet18": "resnet18",
    "resnet50": "resnet50",
    "mobilenet_v2": "mobilenetv2_100",
    "mobilenet_v3_small": "mobilenetv3_small_100",
    "efficientnet_b0": "efficientnet_b0",
    "convnext_tiny": "convnext_tiny",
}


def parser(description: str, batches: list[int], dtypes: list[str]) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("models", nargs="*", default=list(SHIPPED), help="shipped models, or timm's as NAME@SIZE")
    flags.add_argument("--batch", type=int, nargs="+", default=batches)
    flags.add_argument("--dtype", nargs="+", default=dtypes)
    flags.add_argument("--portable", action="store_true")
    flags.add_argument("--tuning", help="also time the choices in this file")
    flags.add_argument("--bounds", action="store_true", help="show the ten costliest operators")
    flags.add_argument("--seconds", type=float, default=3, help="for each case")
    return flags


def crops(count: int) -> np.ndarray:
    photos = [np.asarray(Image.open(path).convert("RGB").resize((288, 288))) for path in sorted(PHOTOS.glob("*.*g"))]
    corners = np.random.default_rng(0).integers(0, 64, (count, 2))
    cut = [photos[n % len(photos)][top : top + 224, left : left + 224] for n, (top, left) in enumerate(corners)]
    return np.ascontiguousarray((np.stack(cut).transpose(0, 3, 1, 2) / 255 - 0.45) / 0.225, np.float32)


@dataclass
class Case:
    name: str
    batch: int
    checkpoint: bool = False  # a shipped model's own weights on crops of photos, instead of random values

    def __post_init__(self) -> None:
        name, _, size = self.name.partition("@")
        torch.manual_seed(0)
        self.module = timm.create_model(SHIPPED.get(name, name)).eval()
        self.x = np.random.default_rng(0).standard_normal((self.batch, 3, *[int(size or 224)] * 2), np.float32)
        self._weights = None if self.checkpoint else "random"
        if self.name in SHIPPED:
            self.x = crops(self.batch) if self.checkpoint else self.x
            weights = Blueprint(self.name, weights=self._weights).weights
            self.module.load_state_dict({key: torch.tensor(weights[key]) for key in weights}, strict=False)
        else:
            for parameter in self.module.parameters():  # timm starts some gains at 0, which would hide whole branches
                if parameter.ndim == 1 and parameter.abs().max() < 1e-3:
                    parameter.data.uniform_(0.05, 0.2)
            sample = torch.randn(8, *self.x.shape[1:])
            with torch.no_grad():
                if self.module(sample[:1]).abs().max() > 1000:  # without statistics, it would overflow f16
                    torch.optim.swa_utils.update_bn([sample], self.module)
        self._rows = sorted({0, self.batch - 1})
        with torch.no_grad():
            self._reference = copy.deepcopy(self.module).double()(torch.tensor(self.x[self._rows]).double()).numpy()

    def error(self, result: np.ndarray) -> str:
        return f"{relative_error(np.asarray(result, np.float64)[self._rows], self._reference):.0e}"

    def export(self, folder: str, any_batch: bool = False) -> Path:
        """Exporting runs the example on the CPU, so a model for any batch is quicker to get."""
        path, example = Path(folder) / "model.onnx", torch.tensor(self.x[:1] if any_batch else self.x)
        axes = {"image": {0: "batch"}} if any_batch else None
        torch.onnx.export(self.module, (example,), path, input_names=["image"], dynamic_axes=axes, dynamo=False)
        return path

    def load(self, device: str, **settings: object) -> pipeline.Pipeline:
        settings |= {"device": device, "batch": self.batch}
        with tempfile.TemporaryDirectory() as folder:
            if not settings.get("tuning"):  # not the user's own store either
                settings["tuning"] = Path(folder) / "untuned.json"
                settings["tuning"].write_text('{"format": 1, "devices": []}')
            if self.name in SHIPPED:
                return pipeline.load(self.name, weights=self._weights, outputs=["logits"], **settings)
            return pipeline.load(self.export(folder, any_batch=True), **settings)
