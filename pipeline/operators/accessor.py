"""The only code that knows layouts and storage types. Kernels give it coordinates, and get or give floats."""

from dataclasses import dataclass, field
from functools import lru_cache

from pipeline.operators.templates import literal, render
from pipeline.operators.tensor import Axis, Tensor

C_TYPES = {"f32": "float", "f16": "ushort", "bf16": "ushort", "u8": "uchar", "i32": "int"}


@dataclass(frozen=True)
class Argument:
    name: str
    tensor: Tensor
    writes: bool = False

    @property
    def space(self) -> str:
        return "local" if self.tensor.storage.role == "scratch" else "global"

    @property
    def qualifiers(self) -> str:
        return self.space if self.writes else f"{self.space} const"

    @property
    def type(self) -> str:
        return f"{self.qualifiers} {C_TYPES[self.tensor.dtype]} *"


def index(axes: tuple[Axis, ...], *coordinates: str | int) -> str:
    """The C expression for an element's distance from the first."""
    terms = []
    for axis, coordinate in zip(axes, coordinates, strict=True):
        inner = 1
        for depth, (size, stride) in reversed(list(enumerate(axis))):
            digit = f"({coordinate})"
            if len(axis) > 1:  # unsigned division is cheaper
                digit = f"(int)((uint){digit}{f' / {inner}' * (inner > 1)}{f' % {size}' * (depth > 0)})"
            if stride and coordinate != 0:
                terms.append(digit if stride == 1 else f"{digit} * {stride}")
            inner *= size
    return " + ".join(terms) or "0"


@dataclass(frozen=True)
class Vectors:
    """How vectors of `width` neighbours along one axis lie in memory."""

    axes: tuple[Axis, ...]
    along: int
    width: int
    tail: int  # the lanes of the last vector that exist, if not all
    contiguous: bool
    repeated: bool  # every lane is the same element
    aligned: bool

    @classmethod
    def of(cls, tensor: Tensor, along: int, width: int, anywhere: bool = False) -> "Vectors":
        """Vectors start at multiples of their width, unless `anywhere`: then the kernel keeps them inside the axis."""
        axis = tensor.axes[along]
        even = len(axis) <= 1 or (axis[-1].size % width == 0 and not anywhere)
        others = [
            mode.stride for each, modes in enumerate(tensor.axes) for mode in modes[: -1 if each == along else None]
        ]
        return cls(
            tensor.axes,
            along,
            width,
            tail=0 if anywhere else tensor.shape[along] % width,
            contiguous=even and tensor.stride(along) == 1,
            repeated=even and bool(axis) and tensor.stride(along) == 0,
            aligned=not anywhere and all(step % width == 0 for step in (tensor.offset, *others)),
        )

    @property
    def are_whole(self) -> bool:
        """Whether each is one aligned piece of memory."""
        return self.aligned and self.contiguous and not self.tail

    @property
    def coordinates(self) -> list[str]:
        return [f"i{axis}" for axis in range(len(self.axes))]

    def index(self, lane: int = 0) -> str:
        names = self.coordinates
        names[self.along] += f" + {lane}" * (lane > 0)
        return index(self.axes, *names)


@dataclass
class Accessor:
    """What a template sees of a tensor. Each call returns C text; the functions it names are defined on demand."""

    argument: Argument
    vectors: Vectors
    used: set[str] = field(default_factory=set)
    ceiling: float | None = None  # if given, stored values are limited to 0 … ceiling

    @property
    def shape(self) -> tuple[int, ...]:
        return self.argument.tensor.shape

    @property
    def width(self) -> int:
        return self.vectors.width

    @property
    def scalar(self) -> str:
        return C_TYPES[self.dtype]

    def index(self, *coordinates: str | int) -> str:
        return index(self.vectors.axes, *coordinates)

    def load(self, *coordinates: str | int) -> str:
        """Lanes past the end of the axis are 0."""
        return self.widen(self.read(*coordinates))

    def widen(self, bits: str) -> str:
        return bits if self.dtype in ("f32", "i32") else f"widen_{self.dtype}_{self.width}({bits})"

    def read(self, *coordinates: str | int) -> str:
        """The stored bits, not converted."""
        return self._call("read", *coordinates)

    def store(self, value: str, *coordinates: str | int) -> str:
        """Lanes past the end of the axis are dropped."""
        return self.write(self.narrow(value), *coordinates)

    def narrow(self, value: str) -> str:
        if self.ceiling is not None:
            return f"limited_{self.dtype}_{self.width}({value}, {literal(self.ceiling)})"
        return value if self.dtype == "f32" else f"narrow_{self.dtype}_{self.width}({value})"

    def write(self, bits: str, *coordinates: str | int) -> str:
        return self._call("write", *coordinates, bits)

    def definitions(self) -> str:
        argument = self.argument
        last = self.shape[self.vectors.along] - self.vectors.tail if self.vectors.tail else 0
        return "".join(
            _define(verb, self._name(verb), argument.qualifiers, self.scalar, self.vectors, last)
            for verb in sorted(self.used)
        )

    @property
    def dtype(self) -> str:
        return self.argument.tensor.dtype

    def _name(self, verb: str) -> str:
        return f"${verb}{self.width}_{self.argument.name}"

    def _call(self, verb: str, *values: str | int) -> str:
        self.used.add(verb)
        return f"{self._name(verb)}({self.argument.name}, {', '.join(map(str, values))})"


@lru_cache(maxsize=4096)
def _define(verb: str, name: str, qualifiers: str, scalar: str, vectors: Vectors, last: int) -> str:
    return render("accessor.cl", verb=verb, name=name, qualifiers=qualifiers, scalar=scalar, v=vectors, last=last)
