"""What every layer kind provides: parameters, a shape rule, tensors and a float64 reference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pipeline.layers.deferred import Array, np
from pipeline.layers.parameters import Parameter

Shape = tuple[int, ...]
Params = Mapping[str, Any]
Tensors = Mapping[str, Array]


class Misfit(Exception):
    """A layer's parameters do not suit its inputs. `{0}`, `{1}`, … in the message stand for the inputs' names."""

    def __init__(self, message: str, parameter: str | None = None, rule: str = "shape") -> None:
        super().__init__(message)
        self.message, self.parameter, self.rule = message, parameter, rule


@dataclass(frozen=True)
class TensorSpec:
    """A stored tensor that a layer reads. `meaning` and `fan_in` say what values are legal and typical."""

    shape: Shape
    meaning: Literal["matrix", "gain", "shift", "variance"]
    fan_in: int = 1


class Kind:
    """One kind of layer. Shapes and axes are in N, C, H, W order, whatever the layout in memory."""

    name: str
    summary: str
    parameters: tuple[Parameter, ...] = ()
    arity: tuple[int, int | None] = (1, 1)  # the least and the most inputs
    tensors_help: str = ""

    def resolve(self, params: Params, inputs: Sequence[Shape]) -> Params:
        """Check stated parameters, defaults filled in, and return the one canonical form the other methods take."""
        return params

    def shape(self, params: Params, inputs: Sequence[Shape]) -> Shape:
        return inputs[0]

    def tensors(self, params: Params, inputs: Sequence[Shape]) -> dict[str, TensorSpec]:
        return {}

    def keeps_rows(self, params: Params, inputs: Sequence[Shape]) -> bool:
        """Whether row i of the output (along axis 0) depends on row i of the inputs alone."""
        return 0 not in (params.get("axis"), *params.get("axes", ()))

    def reference(self, params: Params, inputs: Sequence[Array], tensors: Tensors) -> Array:
        raise NotImplementedError


def show(shape: Sequence[int]) -> str:
    return str(list(shape))


def require_rank(shape: Shape, ranks: Sequence[int], form: str) -> None:
    if len(shape) not in ranks:
        raise Misfit(f"needs an input of the form {form}, but {{0}} is {show(shape)}")


def require_channels(shape: Shape) -> None:
    if len(shape) < 2:
        raise Misfit(f"needs an input with a channel axis, but {{0}} is {show(shape)}")


def resolve_axis(axis: int | None, shape: Shape, parameter: str = "axis", rank: int | None = None) -> int:
    """Count an axis from 0. Frameworks disagree on the default, so only a 2-D tensor has one."""
    rank = rank or len(shape)
    if axis is None:
        if rank != 2:
            message = f"needs `axis`, since {{0}} is {show(shape)}: 1 is the channels, -1 the last axis"
            raise Misfit(message, rule="missing-parameter")
        return 1
    if not -rank <= axis < rank:
        raise Misfit(f"there is no axis {axis}: {{0}} is {show(shape)}", parameter)
    return axis % rank


def resolve_axes(axis: int | Sequence[int] | None, shape: Shape) -> tuple[int, ...]:
    axes = [resolve_axis(each, shape) for each in (axis if isinstance(axis, Sequence) else [axis])]
    if len(set(axes)) < len(axes):
        raise Misfit(f"an axis is named twice in {show(axes)}", "axis")
    return tuple(sorted(axes))


def along(vector: Array, axes: Sequence[int], rank: int) -> Array:
    """Reshape values for the given axes so that they broadcast over the others."""
    return np.expand_dims(vector, [axis for axis in range(rank) if axis not in axes])
