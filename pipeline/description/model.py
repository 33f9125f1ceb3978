"""A checked model file with its blocks expanded and its shapes known: what the later stages read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.layers.kind import Params, Shape, TensorSpec

LAYOUTS = ("auto", "nchw", "nhwc", "blocked")
DTYPES = ("f32", "f16", "bf16")
FUSIONS = ("batch_norm", "activation", "residual", "pad", "chains")


@dataclass(slots=True, unsafe_hash=True)  # never changed; `frozen` would make each of a file's many slower to build
class Position:
    """Counted from 1. A Python mapping has no lines: there both numbers are 0, and `file` spells out the keys."""

    file: str
    line: int
    column: int
    lines: Sequence[str] = field(default=(), compare=False, repr=False)  # the whole file, to quote from

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file


UNPLACED = Position("model", 0, 0)


@dataclass(frozen=True)
class Options:
    layout: str = "auto"
    dtype: str = "f32"
    fusions: frozenset[str] = frozenset(FUSIONS)  # those that are on
    portable: bool = False


@dataclass(frozen=True)
class Image:
    """How a photo becomes an input. `resize` is the shorter side, [h, w], or None for just enough to crop."""

    resize: int | tuple[int, int] | None = None
    filter: str = "bilinear"
    mean: tuple[float, ...] = (0.0,)  # one value, or one for each channel
    std: tuple[float, ...] = (1.0,)
    order: str = "rgb"


@dataclass(frozen=True)
class Input:
    name: str
    shape: Shape  # of the caller's array, with the batch size filled in
    batched: bool = False  # whether the file wrote `batch` as the first entry
    layout: str = "nchw"
    image: Image | None = None


@dataclass(frozen=True)
class Layer:
    """One built-in layer. A layer switched off by `if` is an `identity`; a `split` is one `slice` for each part."""

    path: str
    kind: str
    params: Params  # canonical: what `Kind.resolve` returned
    inputs: tuple[str, ...]  # paths of layers and names of inputs, which never collide
    shape: Shape
    tensors: Mapping[str, str]  # the kind's name for a tensor → its name in the weights
    options: Options  # the file's, the caller's and those of the blocks around it and its own, merged
    position: Position
    uses: tuple[Position, ...] = ()  # of the blocks around it, innermost first


@dataclass(frozen=True)
class Output:
    name: str
    source: str  # a layer's path or an input's name
    shape: Shape  # of the array the caller gets
    layout: str = "nchw"
    labels: tuple[str, ...] | None = None


@dataclass(frozen=True)
class WeightsSource:
    location: str  # as written: a path, `hf://…` or `random`
    folder: Path  # what a relative path starts from
    ignore: tuple[str, ...] = ()


@dataclass(frozen=True)
class Model:
    name: str
    inputs: tuple[Input, ...]
    layers: tuple[Layer, ...]  # all of them, needed or not, each after those it reads
    outputs: tuple[Output, ...]
    options: Options
    tensors: Mapping[str, TensorSpec] = field(default_factory=dict)  # every stored tensor that the file claims
    weights: WeightsSource | None = None
    aliases: Mapping[str, str] = field(default_factory=dict)  # a block's path → the path of its last layer
    position: Position = UNPLACED  # of `weights`, or else of the file's start
    files: Mapping[Path, bytes | None] = field(default_factory=dict, compare=False, repr=False)  # see `Report.files`
