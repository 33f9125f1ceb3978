"""Operators that sweep along some axes: reductions, softmax and the normalisations. One kernel, a table of sweeps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pipeline.layers import KINDS
from pipeline.layers.reduction import Reduction
from pipeline.operators.body import BodyWriter
from pipeline.operators.epilogue import Epilogue, epilogue_of, scale_and_shift
from pipeline.operators.operator import Choice, Draft
from pipeline.operators.templates import at_width, literal
from pipeline.operators.tensor import Tensor, divide_up
from pipeline.operators.tiling import tile_items, vector_width


@dataclass(frozen=True)
class Sweep:
    """`name` becomes `then` of the sum or the largest (`total`) of `term`, an expression of `x` and its `position`."""

    name: str
    combine: str
    term: str = "x"
    then: str = "total"


_PEAK = Sweep("peak", "max")
_LEAST = Sweep("peak", "max", "-x", "-total")
_MEAN = Sweep("mean", "sum", then="total / length")
_STANDARD = (
    [_MEAN, Sweep("gain", "sum", "(x - mean) * (x - mean)", "1.0f / sqrt(total / length + eps)")],
    "(x - mean) * gain",
)
_REDUCTIONS = {"mean": _MEAN, "sum": Sweep("sum", "sum"), "max": _PEAK, "min": _LEAST}
_NORMALIZATIONS = {
    "softmax": ([_PEAK, Sweep("gain", "sum", "exp_N(x - peak)", "1.0f / total")], "exp_N(x - peak) * gain"),
    "log_softmax": ([_PEAK, Sweep("shift", "sum", "exp_N(x - peak)", "log_N(total)")], "x - peak - shift"),
    "l2_norm": ([Sweep("norm", "sum", "x * x", "larger_N(sqrt(total), eps)")], "x / norm"),
    "layer_norm": _STANDARD,
    "group_norm": _STANDARD,
    "instance_norm": _STANDARD,
}


def _as_rows(draft: Draft, x: Tensor, axes: Sequence[int]) -> Callable[[Tensor], Tensor]:
    """A view as [rows, length]. Both follow the order of memory, unless a chain counts on that of the rows."""
    kept = [axis for axis in (range(len(x.shape)) if draft.strip else x.order) if axis not in axes]
    swept = [axis for axis in x.order if axis in axes]
    return lambda tensor: tensor.merge(kept, swept)


def configure_reduction(draft: Draft) -> None:
    node, x = draft.node, draft.inputs[0]
    kind, axes = KINDS[node.kind], node.params["axes"]
    assert isinstance(kind, Reduction)
    rows = _as_rows(draft, x, axes)
    kept_shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    epilogue = epilogue_of(draft).view(lambda tensor: rows(tensor.reshape(*kept_shape)))
    x = rows(x)
    draft.flops = x.size
    if kind.operation.startswith("arg"):
        sign = "" if node.params["last"] else "-"
        place = Sweep(
            "place", "max", f"x == peak || x != x ? {sign}position : (floatN)(-INFINITY)", f"0.0f + {sign}total"
        )
        _sweep(draft, x, epilogue, [_REDUCTIONS[kind.operation.removeprefix("arg")], place], "place")
        return
    sweep = _REDUCTIONS[kind.operation]
    if not draft.strip and (parts := _parts(draft, x)) > 1:
        count, length = x.shape
        partial = Tensor.new("partial results", "arena", (count, parts), order=(1, 0))
        pieces = x.reshape(count, parts, length // parts).merge([1, 0], [2])
        _sweep(draft, pieces, Epilogue(partial.merge([1, 0], [])), [sweep], sweep.name)
        x = partial
    _sweep(draft, x, epilogue, [sweep], sweep.name)


def _parts(draft: Draft, x: Tensor) -> int:
    """Few long rows cannot fill the device, so they are first reduced in equal parts."""
    target, (rows, length) = draft.target, x.shape
    workers = target.units * (64 if target.is_cpu else 256)
    wanted = min(workers // rows, length // (1024 if target.is_cpu else 128), 256)
    if target.is_cpu and abs(x.stride(1)) > target.vector_width:  # neighbouring rows then share a part in the cache
        wanted = max(wanted, min(length * abs(x.stride(1)) // 2**13, length // 32))
    fits = (parts for parts in range(wanted, 3, -1) if length % parts == 0)
    return next((parts for parts in fits if x.try_reshape((rows, parts, length // parts))), 1)


def configure_normalization(draft: Draft) -> None:
    node, x = draft.node, draft.inputs[0]
    groups = node.params.get("groups")
    shape = (x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]) if groups else x.shape
    axes = range(2, len(shape)) if groups else node.params["axes"]
    grouped = x.reshape(*shape)
    rows = _as_rows(draft, grouped, axes)
    epilogue = epilogue_of(draft, *scale_and_shift(node, draft.output, (1,) if groups else tuple(axes)))
    sweeps, result = _NORMALIZATIONS[node.kind]
    draft.flops = 2 * x.size * (len(sweeps) + 1)
    _sweep(draft, rows(grouped), epilogue.view(lambda tensor: rows(tensor.reshape(*shape))), sweeps, result)


def _sweep(draft: Draft, x: Tensor, epilogue: Epilogue, sweeps: list[Sweep], result: str) -> None:
    """Vectors run along the rows or across them, whichever is closer in memory. A team of work-items shares a row."""
    target, (rows, length) = draft.target, x.shape
    along = 1 if rows == 1 or 0 < abs(x.stride(1)) <= abs(x.stride(0)) else 0
    if draft.strip:  # along the channels, whatever the layout
        along = int(draft.node.kind in _NORMALIZATIONS)
    width = vector_width(target, x.shape[along], x.dtype)
    if len(x.axes[along]) > 1 and (even := math.gcd(width, x.axes[along][-1].size)) >= 4:
        width = even
    extent = (rows, 1) if along else (divide_up(rows, width), 1)
    steps = divide_up(length, width) if along else length
    choices = _choices(draft, extent[0], steps, along)
    # A first stage is left to the rules: the operator has one choice, that of its last.
    choice = draft.choose(choices) if epilogue.output.storage is draft.output.storage else choices[0]
    team = choice.tile[0]
    tile = tile_items(target, extent, work=steps * len(sweeps)) if target.is_cpu else (target.group // team, 1)
    collapses = epilogue.output.shape[1] == 1 and result == sweeps[-1].name
    writer = BodyWriter(target)
    values = {
        "x": writer.bind("source", x, along, width),
        "epilogue": epilogue.bind(writer, along, 1 if collapses and along else width),
        "sweeps": [Sweep(s.name, s.combine, at_width(s.term, width), at_width(s.then, width)) for s in sweeps],
        "result": at_width(result, width),
        "collapses": collapses,
        "along": along,
        "team": team,
        "chained": bool(draft.strip),
        "steps": steps,
        "eps": literal(draft.node.params.get("eps", 0)),
    }
    local_bytes = 4 * target.group * (1 if along else width) if team > 1 else 0
    draft.launches.append(writer.write("sweep.cl", extent, tile, values, local_bytes=local_bytes))


def _choices(draft: Draft, rows: int, steps: int, along: int) -> list[Choice]:
    """`tile` is the size of a team."""
    target = draft.target

    def cost(team: int) -> float:
        at_once = target.group * target.units * (1 if "resident" in target.features else 4)
        waves = divide_up(rows // draft.calls * team, target.group) if draft.strip else max(1, rows * team / at_once)
        share = divide_up(steps, team)
        scattered = (team if along else min(rows, target.group // team) * 2) < 4 <= (steps if along else rows)
        reading = share * (2 if scattered else 1) * (1 if share <= 8 else 1.5)  # a short share stays in registers
        return waves * (reading + 0.5 * math.log2(team) + 2 + 2 * (team > 32 or not along))

    teams = sorted((2**power for power in range(9) if target.group % 2**power == 0), key=cost)
    return [Choice("sweep", "", (team,), target.group) for team in teams[:4]]
