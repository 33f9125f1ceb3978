"""The model's inputs, with every dimension but the batch fixed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from onnx import TensorProto, ValueInfoProto

from pipeline.errors import UsageError
from pipeline.formats.onnx.source import Source

BATCH = "batch"
FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)
Dimensions = tuple[int | str, ...]


@dataclass(frozen=True)
class Port:
    name: str
    dimensions: Dimensions  # only the first may be BATCH
    whole: bool  # whether the model takes it as integers


def read_inputs(source: Source, shapes: Mapping[str, Sequence[int | str]]) -> tuple[list[Port], list[str]]:
    """The inputs that can be imported, and what is wrong with the others."""
    infos = {info.name: info for info in source.graph.input if info.name not in source.stored}
    symbols: dict[int | str, int | str] = {}
    for name, shape in shapes.items():
        if name not in infos:
            raise UsageError(f"--shape names {name!r}, but the model's inputs are {', '.join(map(repr, infos))}")
        _bind_symbols(infos[name], tuple(shape), symbols)

    ports, problems = [], [] if infos else ["it has no inputs"]
    for name, info in infos.items():
        declared = _declared(info)
        dimensions = list(shapes.get(name) or (symbols.get(size, size) for size in declared or ()))
        is_batched = declared is None or (declared and isinstance(declared[0], str))
        # A 1 given for a free first axis stands for one row of a batch.
        if is_batched and dimensions and (dimensions[0] == 1 or isinstance(dimensions[0], str)):
            dimensions[0] = BATCH
        element = info.type.tensor_type.elem_type
        if name == "previous" or name.startswith("$"):
            problems.append(f"input {name!r}: in a description this name has a meaning of its own; rename the input")
        elif element not in (*FLOATS, TensorProto.UINT8):
            held = f"holds {TensorProto.DataType.Name(element).lower()}" if element else "is not a tensor"
            problems.append(f"input {name!r}: {held}; an input must hold floating-point numbers or uint8")
        elif declared is None and name not in shapes:
            problems.append(f"input {name!r}: has no shape; give one with --shape {name}=1,3,224,224")
        elif any(isinstance(size, str) for size in dimensions[1:]):
            form = ",".join(map(str, dimensions))
            problems.append(f"input {name!r}: has free dimensions; put numbers for them in --shape {name}={form}")
        elif 0 in dimensions:
            problems.append(f"input {name!r}: is empty")
        else:
            ports.append(Port(name, tuple(dimensions), element == TensorProto.UINT8))
    return ports, problems


def _declared(info: ValueInfoProto) -> Dimensions | None:
    if not info.type.tensor_type.HasField("shape"):
        return None
    return tuple(
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else size.dim_param or "?"
        for size in info.type.tensor_type.shape.dim
    )


def _bind_symbols(info: ValueInfoProto, given: Dimensions, symbols: dict[int | str, int | str]) -> None:
    """Check a given shape, and note what it says of named dimensions, which other inputs may share."""
    sizes = given[1:] if given[:1] == (BATCH,) else given
    if not all(isinstance(size, int) and size > 0 for size in sizes):
        raise UsageError(f"--shape of {info.name!r}: sizes are whole numbers above 0, and the first may be `batch`")
    declared = _declared(info)
    if declared is None:
        return
    if len(declared) != len(given) or any(isinstance(a, int) and a != b for a, b in zip(declared, given, strict=True)):
        raise UsageError(f"--shape gives {info.name!r} as {list(given)}, but the model declares {list(declared)}")
    symbols.update({old: new for old, new in zip(declared, given, strict=True) if isinstance(old, str) and old != "?"})
