"""What a user of ONNX Runtime or PyTorch would write in place of `pipeline run`. Each runs as a process of its own.

    photo_peers.py prepare MODEL FOLDER [--random-weights]    writes the weights, and the model as ONNX
    photo_peers.py onnxruntime|pytorch MODEL FOLDER --photos PATH --logits FILE.npy

FOLDER also holds preprocessing.json, so that a peer pays for no import that it would not otherwise need.
"""

import argparse
import json
import os
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

CORES = len(os.sched_getaffinity(0))


def network(name: str, folder: Path) -> Any:
    """torchvision's ResNets have timm's tensor names, and are quicker to import."""
    import torch
    import torchvision
    from safetensors.torch import load_file

    with torch.device("meta"):
        module = torchvision.models.get_model(name)
    module.load_state_dict(load_file(folder / "weights.safetensors"), assign=True)
    return module.eval()


def prepare(name: str, folder: Path, random_weights: bool, with_onnx: bool) -> None:
    from dataclasses import asdict

    from safetensors.numpy import save_file

    from pipeline.api.blueprint import Blueprint

    blueprint = Blueprint(name, weights="random" if random_weights else None)
    [port], weights = blueprint.model().inputs, dict(blueprint.weights)
    save_file(weights, folder / "weights.safetensors")
    (folder / "preprocessing.json").write_text(json.dumps(asdict(port.image) | {"crop": port.shape[-1]}))
    if with_onnx:
        import torch

        example, axes = (torch.zeros(port.shape),), {"image": {0: "batch"}}
        module, path = network(name, folder), folder / "model.onnx"
        torch.onnx.export(module, example, path, input_names=["image"], dynamic_axes=axes, dynamo=False)


def with_onnxruntime(folder: Path, paths: list[Path], how: dict[str, Any], batch: int) -> np.ndarray:
    import onnxruntime

    def read(path: Path) -> np.ndarray:
        photo = Image.open(path).convert("RGB")
        size = [how["resize"] * side // min(photo.size) for side in photo.size]
        left, top = (round((side - how["crop"]) / 2) for side in size)
        photo = photo.resize(size, Image.Resampling[how["filter"].upper()])
        pixels = np.asarray(photo.crop((left, top, left + how["crop"], top + how["crop"])), np.float32)
        return (pixels.transpose(2, 0, 1) / 255 - mean) / std

    mean, std = (np.float32(how[key])[:, None, None] for key in ("mean", "std"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the decoders need the cores
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
    logits, waiting = [], deque()
    with ThreadPoolExecutor(CORES) as pool:
        for start in range(0, len(paths) + 2 * batch, batch):
            waiting.append(pool.map(read, paths[start : start + batch]))
            if len(waiting) > 2 and (images := list(waiting.popleft())):
                logits += session.run(None, {"image": np.stack(images)})
    return np.concatenate(logits)


def with_pytorch(name: str, folder: Path, paths: list[Path], how: dict[str, Any], batch: int, dtype: str) -> np.ndarray:
    """Eager: compiling takes longer than the whole job."""
    import torch
    from torchvision import transforms

    transform = transforms.Compose(
        [
            transforms.Resize(how["resize"], transforms.InterpolationMode(how["filter"])),
            transforms.CenterCrop(how["crop"]),
            transforms.ToTensor(),
            transforms.Normalize(how["mean"], how["std"]),
        ]
    )

    class Photos(torch.utils.data.Dataset):
        def __len__(self) -> int:
            return len(paths)

        def __getitem__(self, index: int) -> torch.Tensor:
            return transform(Image.open(paths[index]).convert("RGB"))

    torch.backends.cudnn.allow_tf32 = False  # as the accuracy promise requires
    device = "cuda" if torch.cuda.is_available() else "cpu"
    form = {"dtype": {"f32": torch.float32, "f16": torch.float16}[dtype], "memory_format": torch.channels_last}
    loader = iter(torch.utils.data.DataLoader(Photos(), batch, num_workers=CORES, pin_memory=device == "cuda"))
    module = network(name, folder).to(device, **form)
    with torch.inference_mode():
        logits = [module(images.to(device, non_blocking=True).to(**form)) for images in loader]
    return torch.cat(logits).float().cpu().numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=["prepare", "onnxruntime", "pytorch"])
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--random-weights", action="store_true")
    parser.add_argument("--no-onnx", action="store_true")
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--logits", type=Path)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--dtype", default="f32")
    given = parser.parse_args()
    if given.task == "prepare":
        prepare(given.model, given.folder, given.random_weights, not given.no_onnx)
        return
    paths = sorted(given.photos.iterdir()) if given.photos.is_dir() else [given.photos]
    how = json.loads((given.folder / "preprocessing.json").read_text())
    if given.task == "onnxruntime":
        logits = with_onnxruntime(given.folder, paths, how, given.batch)
    else:
        logits = with_pytorch(given.model, given.folder, paths, how, given.batch, given.dtype)
    np.save(given.logits, logits)
    for path, best in zip(paths, np.argsort(-logits)[:, :5], strict=True):
        print(path, *best)


if __name__ == "__main__":
    main()
