"""Race the portable GPU kernels against tinygrad's OpenCL back end, on ResNet-50 in f32, data on the device."""

import os
import sys

os.environ["DEV"] = "CL"

import pyopencl.array
import torch
from cases import Case
from race import milliseconds, print_heading, print_row, race, speedup
from tinygrad import Device, Tensor, TinyJit


def tinygrad_resnet(module: torch.nn.Module) -> TinyJit:
    """timm's module, with each batch norm folded into its convolution as ours are."""
    folded = {}

    def convolve(x: Tensor, conv: torch.nn.Conv2d, norm: torch.nn.BatchNorm2d) -> Tensor:
        if conv not in folded:
            fused = torch.nn.utils.fuse_conv_bn_eval(conv, norm)
            folded[conv] = [Tensor(each.detach().numpy()).realize() for each in (fused.weight, fused.bias)]
        return x.conv2d(*folded[conv], stride=conv.stride, padding=conv.padding)

    weight, bias = (Tensor(each.detach().numpy().copy()).realize() for each in (module.fc.weight.T, module.fc.bias))

    def forward(x: Tensor) -> Tensor:
        x = convolve(x, module.conv1, module.bn1).relu().max_pool2d(3, 2, padding=1)
        for block in (*module.layer1, *module.layer2, *module.layer3, *module.layer4):
            y = convolve(convolve(x, block.conv1, block.bn1).relu(), block.conv2, block.bn2).relu()
            x = (
                convolve(y, block.conv3, block.bn3) + (convolve(x, *block.downsample) if block.downsample else x)
            ).relu()
        return x.mean((2, 3)).linear(weight, bias).realize()

    return TinyJit(forward)


def run_case(batch: int) -> None:
    case = Case("resnet50", batch)
    net, peer = case.load("gpu", portable=True), tinygrad_resnet(case.module)
    ours_x, peer_x = pyopencl.array.to_device(net.queue, case.x), Tensor(case.x).realize()
    for _ in range(3):  # its second call records the kernels, and later ones replay them
        result = peer(peer_x).numpy()
    runners = {
        "ours": lambda: (net(ours_x), net.queue.finish()),
        "peer": lambda: (peer(peer_x), Device[Device.DEFAULT].synchronize()),
    }
    times = race(runners, 2, pause=0)
    ours, theirs = (
        (milliseconds(times["ours"]), case.error(net(case.x))),
        (milliseconds(times["peer"]), case.error(result)),
    )
    print_row(batch, *ours, *theirs, speedup(times["peer"], times["ours"])[1])


if __name__ == "__main__":
    print_heading("batch", "ours, ms", "error", "tinygrad, ms", "its error", "ratio")
    for size in sys.argv[1:] or (1, 64):
        run_case(int(size))
