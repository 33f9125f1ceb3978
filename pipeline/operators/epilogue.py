"""Element-wise work on a result before it is stored. Every kernel ends in one; alone, it is the element-wise kernel."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from pipeline.graph.graph import RUNNING, Node
from pipeline.layers import KINDS
from pipeline.layers.elementwise import KINDS as FUNCTIONS
from pipeline.layers.elementwise import Function
from pipeline.operators.accessor import Accessor
from pipeline.operators.body import BodyWriter
from pipeline.operators.operator import Draft
from pipeline.operators.templates import at_width, literal
from pipeline.operators.tensor import Tensor
from pipeline.operators.weights import norm_vectors, stored

# As a last step, these are left to the store, which applies them to two values at once.
_CEILINGS = {
    kind.code: {"relu": math.inf, "relu6": 6.0}[kind.name] for kind in FUNCTIONS if kind.name in ("relu", "relu6")
}


@dataclass(frozen=True)
class Step:
    """`code` is an expression over `operands`. An operand of None is the result so far."""

    code: str
    operands: Mapping[str, Tensor | float | None]


@dataclass(frozen=True)
class Epilogue:
    """All its tensors have the output's shape, so one change of view serves them all."""

    output: Tensor
    steps: tuple[Step, ...] = ()

    def tensors(self) -> Iterator[Tensor]:
        yield self.output
        yield from (each for step in self.steps for each in step.operands.values() if isinstance(each, Tensor))

    def view(self, change: Callable[[Tensor], Tensor]) -> "Epilogue":
        steps = (
            Step(step.code, {name: change(x) if isinstance(x, Tensor) else x for name, x in step.operands.items()})
            for step in self.steps
        )
        return Epilogue(change(self.output), tuple(steps))

    def in_place(
        self, aligned: Tensor | None = None, others: tuple[Tensor, ...] = ()
    ) -> tuple[tuple[Tensor, Tensor], ...]:
        """The inputs that the output may overwrite. `aligned` is read as they are; `others` are read in any order."""
        output, *inputs = (*self.tensors(), *filter(None, [aligned]))
        return tuple(
            (tensor, output)
            for tensor in inputs
            if (tensor.axes, tensor.dtype, tensor.offset) == (output.axes, output.dtype, output.offset)
            and all(other == tensor for other in inputs if other.storage is tensor.storage)
            and all(other.storage is not tensor.storage for other in others)
        )

    def bind(self, writer: BodyWriter, along: int, width: int) -> "BoundEpilogue":
        output = writer.bind("result", self.output, along, width, writes=True)
        tensors, steps = {}, []
        if self.steps and width > 1 and writer.target.pairs_up(self.output.dtype):
            output.ceiling = _CEILINGS.get(self.steps[-1].code)
        for number, step in enumerate(self.steps[: None if output.ceiling is None else -1]):
            operands = {}
            for name, operand in step.operands.items():
                if isinstance(operand, Tensor):
                    accessor = tensors[f"{name}{number}"] = writer.bind(f"{name}{number}", operand, along, width)
                    operands[name] = accessor.widen(f"read.{name}{number}")
                else:
                    operands[name] = "value" if operand is None else literal(operand)
            is_rough = self.output.dtype != "f32" and not writer.target.is_cpu
            code = re.sub(r"(silu|gelu)_N", r"rough_\g<0>", step.code) if is_rough else step.code
            steps.append((operands, at_width(code, width)))
        return BoundEpilogue(output, tensors, steps)


@dataclass(frozen=True)
class BoundEpilogue:
    """What `kernels/epilogue.cl` turns into the function `$finish`."""

    output: Accessor
    tensors: dict[str, Accessor]
    steps: list[tuple[dict[str, str], str]]


def per_channel(code: str, vectors: Mapping[str, Tensor], output: Tensor, axes: tuple[int, ...] = (1,)) -> Step:
    return Step(code, {"x": None} | {name: vector.spread(axes, output.shape) for name, vector in vectors.items()})


def scale_and_shift(node: Node, output: Tensor, axes: tuple[int, ...] = (1,)) -> list[Step]:
    """The steps for a layer's `weight` and `bias`, where it has them."""
    shape = tuple(output.shape[axis] for axis in axes)
    return [
        per_channel(code, {role: stored(node, role, shape)}, output, axes)
        for role, code in (("weight", "x * weight"), ("bias", "x + bias"))
        if role in node.tensors
    ]


def steps_of(draft: Draft, node: Node) -> list[Step]:
    """The steps of one element-wise layer, whose inputs are RUNNING or among the draft's operands."""
    kind, output = KINDS[node.kind], draft.output
    if isinstance(kind, Function):
        inputs = [None if name == RUNNING else draft.operands[name].broadcast(output.shape) for name in node.inputs]
        return [Step(kind.code, dict(zip("xy", inputs, strict=False)) | dict(node.params))]
    if node.kind == "batch_norm":
        scale, shift = norm_vectors(draft, node, output.shape[1])
        return [per_channel("x * scale + shift", {"scale": scale, "shift": shift}, output)]
    if node.kind == "prelu":
        slope = stored(node, "weight", (1 if node.params["shared"] else output.shape[1],))
        return [per_channel("x < 0.0f ? x * slope : x", {"slope": slope}, output)]
    return scale_and_shift(node, output)


def epilogue_of(draft: Draft, *first: Step) -> Epilogue:
    """The operator's own last steps, then those of the layers fused into it."""
    fused = (step for node in draft.node.epilogue for step in steps_of(draft, node))
    return Epilogue(draft.output, (*first, *fused))


def biased(draft: Draft, bias: Tensor | None, axis: int = 1) -> Epilogue:
    return epilogue_of(draft, *([per_channel("x + bias", {"bias": bias}, draft.output, (axis,))] if bias else []))
