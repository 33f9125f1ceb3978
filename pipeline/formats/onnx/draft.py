"""The network while it is being imported: layers that hold their inputs and never change.

A rewrite builds new layers and leaves the old ones to whatever else reads them, so it cannot alter a second reader.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pipeline.description.schema import explain
from pipeline.formats.onnx.refusal import Refusal
from pipeline.layers import KINDS
from pipeline.layers.kind import Array, Misfit, Shape, show
from pipeline.layers.parameters import Number, Parameter, Whole


@dataclass(frozen=True, eq=False, repr=False)
class Layer:
    """`kind` is a layer kind or "input". `shape` is ONNX's: a scalar's is (), though it is written as [1]."""

    kind: str
    shape: Shape
    inputs: tuple["Layer", ...] = ()
    params: Mapping[str, Any] = field(default_factory=dict)  # as a model file states them; axes count from 0
    tensors: Mapping[str, Array] = field(default_factory=dict)
    name: str = ""  # an input's name, or what the model calls a stored tensor or its layer

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def source(self) -> "Layer":
        return self.inputs[0]

    @property
    def is_constant(self) -> bool:
        return self.kind == "constant"

    @property
    def value(self) -> Array:
        """A constant's numbers."""
        return self.tensors["weight"]


Outputs = dict[str, Layer]
MOST_FOLDED = 2**24  # values; a larger result is left for the device to compute
LARGEST = float(np.finfo(np.float32).max)


def is_finite(array: Array) -> bool:
    """Whether it may be stored as weights."""
    return float(array.min()) >= -LARGEST and float(array.max()) <= LARGEST


def constant(value: Any, name: str = "") -> Layer:
    array = np.asarray(value)
    return Layer("constant", array.shape, tensors={"weight": array}, name=name)


def layer(
    kind: str, *inputs: Layer, tensors: Mapping[str, Array] | None = None, name: str = "", **params: Any
) -> Layer:
    """A new layer, checked by its kind's own rules; or a constant, if its inputs are."""
    rules, tensors = KINDS[kind], tensors or {}
    shapes = [each.shape or (1,) for each in inputs]
    if any(0 in shape for shape in shapes):
        raise Refusal("an input is empty")
    for parameter in rules.parameters:
        _check_number(kind, parameter, params.get(parameter.name))
    try:
        resolved = rules.resolve({each.name: each.default for each in rules.parameters} | params, shapes)
        shape = rules.shape(resolved, shapes)
    except Misfit as misfit:
        raise Refusal(misfit.message.format(*(f"input {index}" for index in range(len(inputs))))) from None
    for role, spec in rules.tensors(resolved, shapes).items():
        if tensors[role].shape != spec.shape:
            raise Refusal(f"its {role} is {show(tensors[role].shape)}, but its input needs {show(spec.shape)}")
        if not is_finite(tensors[role]):
            raise Refusal(f"its {role} holds a value that is not a finite float32")
        if spec.meaning == "variance" and tensors[role].min() < 0:
            raise Refusal("its variance holds a negative value")
    if shape == (1,) and not any(each.shape for each in inputs):
        shape = ()
    if (
        all(each.is_constant and each.value.dtype.kind not in "iub" for each in inputs)
        and math.prod(shape) <= MOST_FOLDED
    ):
        arrays = [np.atleast_1d(each.value).astype(float) for each in inputs]
        with np.errstate(all="ignore"):
            value = rules.reference(resolved, arrays, {role: array.astype(float) for role, array in tensors.items()})
            return constant(value.reshape(shape).astype(np.float32), inputs[0].name)
    return Layer(kind, shape, inputs, params, tensors, name)


def _check_number(kind: str, parameter: Parameter, value: Any) -> None:
    form = parameter.type
    if isinstance(form, Whole | Number) and value is not None:
        too_low = form.minimum is not None and value < form.minimum
        if too_low or not math.isfinite(value):
            raise Refusal(f"it makes a `{kind}` whose `{parameter.name}` is {value}, but must be {explain(form)}")


def in_order(outputs: Iterable[Layer]) -> list[Layer]:
    """The layers that the outputs need, branch by branch, each after those it reads."""
    done: dict[Layer, None] = {}
    stack = list(outputs)[::-1]
    while stack:
        waiting = [each for each in stack[-1].inputs if each not in done]
        if waiting:
            stack.extend(reversed(waiting))
        else:
            done[stack.pop()] = None
    return list(done)


def readers(outputs: Outputs) -> dict[Layer, list[Layer | None]]:
    """What reads each layer; None is the caller."""
    found: dict[Layer, list[Layer | None]] = defaultdict(list)
    for reader in in_order(outputs.values()):
        for each in dict.fromkeys(reader.inputs):
            found[each].append(reader)
    for each in outputs.values():
        found[each].append(None)
    return found


Rule = Callable[[Layer, set[Layer]], Layer | None]


def rewrite(outputs: Outputs, *rules: Rule) -> Outputs:
    """Offer each layer to each rule in turn. A rule also gets the layers that have several readers: to merge
    into one of those would compute it twice."""
    reading, shared = readers(outputs), set[Layer]()
    new: dict[Layer, Layer] = {}
    for old in in_order(outputs.values()):
        current = replace(old, inputs=tuple(new[each] for each in old.inputs)) if old.inputs else old
        for rule in rules:
            current = rule(current, shared) or current
        new[old] = current
        if len(reading[old]) > 1:
            shared.add(current)
    return {name: new[each] for name, each in outputs.items()}
