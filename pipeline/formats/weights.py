"""Stored tensors, read one at a time. Nothing here unpickles."""

import json
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.description.model import WeightsSource
from pipeline.errors import ModelError
from pipeline.formats.array_files import DAMAGE, read_header
from pipeline.formats.arrays import as_array
from pipeline.formats.hub import fetch
from pipeline.layers.kind import Array, Shape, TensorSpec, show

PICKLES = (".pt", ".pth", ".bin", ".ckpt", ".pkl", ".pickle", ".tar")
LFS_POINTER = b"version https://git-lfs"
INDEX = "model.safetensors.index.json"


@dataclass(frozen=True)
class Stored:
    shape: Shape
    read: Callable[[], Any]


class Weights(Mapping[str, Array]):
    """The tensors that a model claims, as float32. Each look-up reads and checks one, and keeps nothing."""

    def __init__(self, stored: Mapping[str, Stored], specs: Mapping[str, TensorSpec], origin: str) -> None:
        self.shapes = {name: tensor.shape for name, tensor in stored.items()}  # of all that is stored
        self._stored, self._specs, self._origin = stored, specs, origin

    def __iter__(self) -> Iterator[str]:
        return iter(self._specs)

    def __len__(self) -> int:
        return len(self._specs)

    def __contains__(self, name: object) -> bool:
        return name in self._specs

    def __getitem__(self, name: str) -> Array:
        spec, subject = self._specs[name], f"{self._origin}: the tensor {name}"
        if name not in self._stored:
            raise ModelError(f"{subject} is missing")
        with _reading(self._origin):
            stored = as_array(self._stored[name].read(), subject, ModelError)
        if stored.shape != spec.shape:
            raise ModelError(f"{subject} is {show(stored.shape)}, but its layer needs {show(spec.shape)}")
        with np.errstate(over="ignore"):
            tensor = np.ascontiguousarray(stored, np.float32)
        least, most = tensor.min(), tensor.max()
        if not (np.isfinite(least) and np.isfinite(most)):
            place = tuple(np.argwhere(~np.isfinite(tensor))[0].tolist())
            raise ModelError(f"{subject} holds {stored[place]} at {show(place)}, which is not a finite float32")
        if spec.meaning == "variance" and least < 0:
            raise ModelError(f"{subject} is a variance, but holds the negative value {least:g}")
        return tensor


def open_weights(source: WeightsSource | Mapping[str, Any], specs: Mapping[str, TensorSpec]) -> Weights:
    if not isinstance(source, WeightsSource):
        return Weights(_catalogue(source), specs, "weights")
    if source.location == "random":
        drawn = {name: Stored(spec.shape, partial(random_tensor, name, spec)) for name, spec in specs.items()}
        return Weights(drawn, specs, "random")
    return Weights(_catalogue(source), specs, source.location)


def random_tensor(name: str, spec: TensorSpec) -> Array:
    """Seeded by the name alone, so that a tensor is the same whatever else is read."""
    unit = np.random.default_rng(zlib.crc32(name.encode())).random(spec.shape, np.float32) * 2 - 1
    if spec.meaning == "matrix":
        return unit * np.float32((3 / spec.fan_in) ** 0.5)
    return unit * np.float32(0.25) + np.float32(spec.meaning != "shift")


@contextmanager
def _reading(origin: object) -> Iterator[None]:
    from safetensors import SafetensorError

    try:
        yield
    except OSError as error:
        raise ModelError(f"cannot read the weights {origin}: {error.strerror or error}") from None
    except (SafetensorError, *DAMAGE) as error:
        raise ModelError(f"cannot read the weights {origin}: the file is cut short or damaged ({error})") from None


def _catalogue(source: WeightsSource | Mapping[str, Any]) -> dict[str, Stored]:
    if not isinstance(source, WeightsSource):
        return {str(name): _in_memory(name, value) for name, value in source.items()}
    if source.location.startswith("hf://"):
        _refuse_pickle(Path(source.location))
        path = fetch(source.location, ("model.safetensors", INDEX))
        return _file(path, lambda shard: fetch(source.location, (shard,), beside=True))
    path = source.folder / Path(source.location).expanduser()
    _refuse_pickle(path)
    with _reading(path):
        path.stat()
        if path.is_dir():
            whole = [file for file in (path / INDEX, path / "model.safetensors") if file.exists()]
            if not whole:
                return _npy_folder(path)
            path = whole[0]
    return _file(path, lambda shard: path.parent / shard)


def _in_memory(name: str, value: Any) -> Stored:
    shape = value.shape if hasattr(value, "shape") else as_array(value, f"weights: {name}", ModelError).shape
    return Stored(tuple(shape), lambda: value)


def _refuse_pickle(path: Path) -> None:
    if path.suffix.lower() in PICKLES:
        raise ModelError(
            f"{path.name} is a pickle, which can run code when it is read. Convert it with PyTorch:\n"
            "  import torch, safetensors.torch\n"
            f"  safetensors.torch.save_file({{k: v.contiguous().clone() for k, v in torch.load({str(path)!r}, "
            f"'cpu', weights_only=True).items()}}, {str(path.with_suffix('.safetensors'))!r})"
        )


def _file(path: Path, find_shard: Callable[[str], Path]) -> dict[str, Stored]:
    with _reading(path):
        match path.suffix.lower():
            case ".safetensors":
                return _Safetensors(path).catalogue()
            case ".npz":
                return _npz(path)
            case ".json":
                return _shards(path, find_shard)
    raise ModelError(f"{path}: weights are a .safetensors file or the .json index of several, .npz, or a .npy folder")


def _shards(index: Path, find_shard: Callable[[str], Path]) -> dict[str, Stored]:
    try:
        homes = json.loads(index.read_bytes())["weight_map"]
        paths = {shard: find_shard(shard) for shard in set(homes.values())}
    except (KeyError, TypeError, AttributeError):
        raise ModelError(f"{index} is not an index of safetensors files: it needs a `weight_map`") from None
    shards = {}
    for shard, path in paths.items():
        with _reading(path):
            shards[shard] = _Safetensors(path).catalogue()
    return {name: shards[shard][name] for name, shard in homes.items() if name in shards[shard]}


class _Safetensors:
    def __init__(self, path: Path) -> None:
        from safetensors import safe_open

        with open(path, "rb") as start:  # safetensors reports every failure to open as a missing file
            if start.read(len(LFS_POINTER)) == LFS_POINTER:
                raise ModelError(f"{path} is only a Git LFS pointer to the weights: run `git lfs pull`")
        # Not mapped: the pages of a mapping count as this process's memory.
        self._path, self._file = path, safe_open(path, "numpy", backend="pread")

    def catalogue(self) -> dict[str, Stored]:
        file, names = self._file, self._file.keys()
        return {name: Stored(tuple(file.get_slice(name).get_shape()), partial(self._read, name)) for name in names}

    def _read(self, name: str) -> Array:
        dtype = self._file.get_slice(name).get_dtype()
        if dtype == "BF16":
            import ml_dtypes  # noqa: F401  (teaches NumPy the type)
        elif dtype.startswith(("F8", "F6_", "F4")):
            raise ModelError(f"{self._path}: the tensor {name} is {dtype}; quantised weights are not supported")
        return self._file.get_tensor(name)


def _npz(path: Path) -> dict[str, Stored]:
    def read(member: str) -> Array:
        with zipfile.ZipFile(path) as archive, archive.open(member) as file:
            return np.lib.format.read_array(file)

    stored = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            with archive.open(member) as file:
                stored[member.removesuffix(".npy")] = Stored(
                    read_header(file, path, ModelError)[0], partial(read, member)
                )
    return stored


def _npy_folder(folder: Path) -> dict[str, Stored]:
    stored = {}
    for path in sorted(folder.glob("[!.]*.npy")):
        with _reading(path), open(path, "rb") as file:
            stored[path.stem] = Stored(read_header(file, path, ModelError)[0], partial(np.load, path))
    if not stored:
        raise ModelError(f"the weights folder {folder} holds no .npy files and no model.safetensors")
    return stored
