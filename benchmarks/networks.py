"""Networks with seeded random weights, exported to ONNX by either of PyTorch's exporters. Needs torch and timm."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import timm
import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional

EXPORTERS = ("dynamo", "torchscript")
CACHE = Path(tempfile.gettempdir()) / f"pipeline-exports-{os.getuid()}"


def _double_conv(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        *(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()),
        *(nn.Conv2d(outputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()),
    )


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        widths = (32, 64, 128, 256)
        self.down = nn.ModuleList(map(_double_conv, (3, *widths), widths))
        self.middle = _double_conv(widths[-1], 2 * widths[-1])
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in reversed(widths))
        self.up = nn.ModuleList(_double_conv(2 * width, width) for width in reversed(widths))
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for block in self.down:
            skips.append(block(x))
            x = functional.max_pool2d(skips[-1], 2)
        x = self.middle(x)
        for grow, block in zip(self.grow, self.up, strict=True):
            x = block(torch.cat([skips.pop(), grow(x)], 1))
        return self.head(x)


class Detector(nn.Module):
    """A ResNet-18, a feature pyramid, and two heads that its levels share: class scores and boxes for each anchor."""

    def __init__(self, width: int = 64, anchors: int = 3, classes: int = 20) -> None:
        super().__init__()
        self.backbone = timm.create_model("resnet18", features_only=True, out_indices=(2, 3, 4))
        self.pyramid = torchvision.ops.FeaturePyramidNetwork([128, 256, 512], width)
        self.anchors = anchors
        self.scores, self.boxes = (
            nn.Sequential(
                *(nn.Conv2d(width, width, 3, padding=1), nn.GroupNorm(8, width), nn.SiLU()),
                nn.Conv2d(width, anchors * values, 3, padding=1),
            )
            for values in (classes, 4)
        )

    def by_anchor(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).reshape(x.shape[0], -1, x.shape[1] // self.anchors)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        levels = self.pyramid(dict(zip("abc", self.backbone(x), strict=True))).values()
        heads = (self.scores, self.boxes)
        return tuple(torch.cat([self.by_anchor(head(level)) for level in levels], 1) for head in heads)


class SuperResolution(nn.Module):
    """Predicts, at three times the size, what a linear enlargement lacks."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *(nn.ReflectionPad2d(2), nn.Conv2d(3, 64, 5), nn.PReLU(64)),
            *(nn.Conv2d(64, 64, 3, padding=1), nn.PReLU(64), nn.Conv2d(64, 32, 3, padding=1), nn.PReLU(32)),
            *(nn.Conv2d(32, 27, 3, padding=1), nn.PixelShuffle(3)),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + functional.interpolate(x, scale_factor=3, mode="bilinear")


# Name → how to make it, and the side of its input.
NETWORKS: dict[str, tuple[Callable[[], nn.Module], int]] = {
    "densenet": (torchvision.models.densenet121, 224),
    "regnet": (torchvision.models.regnet_y_800mf, 224),
    "resnext": (torchvision.models.resnext50_32x4d, 224),
    "shufflenet_v2": (torchvision.models.shufflenet_v2_x1_0, 224),
    "inception_v3": (lambda: torchvision.models.inception_v3(aux_logits=False, init_weights=False), 299),
    "unet": (UNet, 256),
    "detector": (Detector, 320),
    "super_resolution": (SuperResolution, 224),
    "vit_tiny": (lambda: timm.create_model("vit_tiny_patch16_224"), 224),
}


def build(name: str, size: int | None = None) -> tuple[nn.Module, Tensor]:
    """One of NETWORKS or any timm model, and an input for it."""
    torch.manual_seed(0)
    if name in NETWORKS:
        make, usual = NETWORKS[name]
        network = make()
    else:
        network = timm.create_model(name)
        usual = network.pretrained_cfg["input_size"][-1]
    size = size or usual
    if size != usual and hasattr(network, "set_input_size"):  # a transformer's position table depends on the size
        network.set_input_size(img_size=(size, size))
    example = torch.randn(2, 3, size, size)
    _randomise(network, example)
    return network, example


@torch.no_grad()
def _randomise(network: nn.Module, example: Tensor) -> None:
    """Fresh networks have gains of 1 or 0 and biases of 0, which would hide mistakes, and their activations fade."""
    for name, values in network.named_parameters():
        if values.ndim == 1:
            values.normal_(0, 0.1) if name.endswith("bias") else values.uniform_(0.2, 0.8)
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    network.train()(example)
    network.eval()


def export(name: str, exporter: str = "dynamo", size: int | None = None) -> Path:
    """The ONNX file, with a symbolic batch. It is made once and kept in a temporary folder."""
    folder = CACHE / f"{name}-{size or 'usual'}-{exporter}"
    if not folder.exists():
        CACHE.mkdir(mode=0o700, exist_ok=True)
        network, example = build(name, size)
        dynamo = exporter == "dynamo"
        batch = {"dynamic_shapes": ({0: "batch"},)} if dynamo else {"dynamic_axes": {"image": {0: "batch"}}}
        unfinished = Path(tempfile.mkdtemp(dir=CACHE))
        path = unfinished / "model.onnx"
        torch.onnx.export(network, (example,), path, input_names=["image"], dynamo=dynamo, verbose=False, **batch)
        unfinished.rename(folder)
    return folder / "model.onnx"
