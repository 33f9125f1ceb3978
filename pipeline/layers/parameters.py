"""How a layer kind declares a parameter. The schema, the checks and the layer reference are made from these."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Whole:
    minimum: int | None = None


@dataclass(frozen=True)
class Number:
    """A finite number."""

    minimum: float | None = None


@dataclass(frozen=True)
class Flag:
    pass


@dataclass(frozen=True)
class Word:
    choices: tuple[str, ...]


@dataclass(frozen=True)
class ListOf:
    """Reaches the kind as a tuple. `lengths` lists the lengths allowed; empty allows any but 0."""

    item: "ValueType"
    lengths: tuple[int, ...] = ()


@dataclass(frozen=True)
class Either:
    options: tuple["ValueType", ...]


ValueType = Whole | Number | Flag | Word | ListOf | Either

COUNT = Whole(minimum=1)
BATCH = Word(("batch",))  # reaches the kind as the batch size
PAIR = Either((COUNT, ListOf(COUNT, (1, 2))))
AXES = Either((Whole(), ListOf(Whole())))
REQUIRED: Any = object()


@dataclass(frozen=True)
class Parameter:
    """A default of None means "not stated"; `help` then says what happens."""

    name: str
    type: ValueType
    default: Any
    help: str

    @property
    def required(self) -> bool:
        return self.default is REQUIRED


EPS = Parameter(
    "eps",
    Number(minimum=0),
    REQUIRED,
    "Added to the variance: usually 1e-5 for PyTorch and ONNX, 1e-3 for Keras and Arm Compute Library.",
)
BIAS = Parameter("bias", Flag(), True, "Whether a `bias` tensor is added.")
