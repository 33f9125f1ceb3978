"""Classify a folder of JPEGs as whole processes: against ONNX Runtime on the CPU, against PyTorch on a GPU."""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from photo_peers import CORES
from PIL import Image
from processes import OURS, PEERS, ROOT, python, race_processes, require_agreement

SIZES = [(320, 240), (500, 375), (375, 500), (500, 333), (640, 480), (800, 600), (1024, 768), (1600, 1200)]


def make_photos(folder: Path, count: int) -> None:
    """Seeded crops of the two test photos, with grain, so that enlarged ones are as costly to decode as real ones."""
    originals = [Image.open(path).convert("RGB") for path in sorted((ROOT / "tests/data/photos").iterdir())]
    grain = Image.fromarray(np.random.default_rng(0).integers(0, 256, (1200, 1600, 3), np.uint8))

    def make(index: int) -> None:
        random, original = np.random.default_rng(index), originals[index % len(originals)]
        size = SIZES[random.integers(len(SIZES))]
        box = (random.uniform(0, 0.35, 4) + np.array([0, 0, 0.65, 0.65])) * np.tile(original.size, 2)
        photo = original.resize(size, Image.Resampling.BILINEAR, tuple(box))
        Image.blend(photo, grain.crop((0, 0, *size)), 0.06).save(folder / f"{index:06}.jpg", quality=88)

    folder.mkdir()
    with ThreadPoolExecutor(min(CORES, 4)) as pool:
        list(pool.map(make, range(count)))


def explain(given: argparse.Namespace, folder: Path, seconds: float) -> None:
    """Time the decoding alone and the network alone. On a CPU they share the cores; on a GPU they overlap."""
    from pipeline.api.blueprint import Blueprint
    from pipeline.api.net import Pipeline
    from pipeline.formats.photos import read_photo
    from pipeline.tools.job import Job

    blueprint = Blueprint(given.model, weights=folder / "weights.safetensors", dtype=given.dtype)
    batch = Job([str(folder / "photos")], blueprint, 1).batch(given.device)
    with Pipeline(blueprint, given.device, batch) as net, ThreadPoolExecutor(CORES) as pool:
        [port], paths = net.inputs, sorted((folder / "photos").iterdir())
        pixels = {port.name: np.stack([read_photo(path, port) for path in paths[:batch]])}
        net.run_prepared(pixels)
        start = time.perf_counter()
        list(pool.map(lambda path: read_photo(path, port).size, paths))
        middle = time.perf_counter()
        for _ in range(0, len(paths), batch):
            net.run_prepared(pixels)
        decoding, network = middle - start, time.perf_counter() - middle
    share = (decoding + network if given.device == "cpu" else max(decoding, network)) / seconds
    print(f"alone, decoding takes {decoding:.2f} s and the network {network:.2f} s at batch {batch}")
    print(f"that accounts for {share:.0%} of our {seconds:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--model", choices=["resnet18", "resnet50"], default="resnet50")
    parser.add_argument("--dtype", choices=["f32", "f16"], default="f32", help="f16 is for a GPU")
    parser.add_argument("--random-weights", action="store_true", help="download nothing")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=3, help="pairs of runs")
    parser.add_argument("--peer", choices=["onnxruntime", "pytorch"], help="default: by device")
    parser.add_argument("--peer-batch", type=int, help="default: 8 on the CPU, 64 on a GPU")
    parser.add_argument("--memory", action="store_true", help="also run ten times as many photos, for the peak memory")
    given = parser.parse_args()
    peer_name, batch = {"cpu": ("onnxruntime", 8), "gpu": ("pytorch", 64)}[given.device]
    peer_name, batch = given.peer or peer_name, given.peer_batch or batch
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        photos = folder / "photos"
        make_photos(photos, given.count)
        flags = ["--random-weights"] * given.random_weights + ["--no-onnx"] * (peer_name == "pytorch")
        python([*PEERS, "prepare", given.model, folder, *flags])
        ours = [*OURS, given.model, "--weights", folder / "weights.safetensors", "--device", given.device]
        ours += ["--dtype", given.dtype, "-o", folder / "ours.npy"]
        peer = [*PEERS, peer_name, given.model, folder, "--logits", folder / "peer.npy", "--dtype", given.dtype]
        peer += ["--batch", batch, "--photos"]
        print(f"{given.model} in {given.dtype} on {given.count} photos, with {CORES} cores")
        print(f"our first run, which may build kernels: {python([*ours, photos]).seconds:.2f} s")
        python([*peer, photos / "000000.jpg"])
        mine, theirs = race_processes([*ours, photos], [*peer, photos], peer_name, given.rounds)
        print(f"photos a second: ours {given.count / mine.seconds:.1f}, the peer {given.count / theirs.seconds:.1f}")
        require_agreement(folder / "ours.npy", folder / "peer.npy", {"f32": 2e-4, "f16": 0.03}[given.dtype])
        if given.memory:
            (more := folder / "more").mkdir()
            for index in range(10 * given.count):
                (more / f"{index:06}.jpg").hardlink_to(photos / f"{index % given.count:06}.jpg")
            longer = python([*ours, more])
            print(f"ten times as many: {longer.seconds:.2f} s, {longer.megabytes:.0f} MiB", end="")
            print(f" ({longer.megabytes / mine.megabytes - 1:+.1%})")
        explain(given, folder, mine.seconds)


if __name__ == "__main__":
    main()
