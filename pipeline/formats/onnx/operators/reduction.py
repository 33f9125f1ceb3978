"""Reductions. Each keeps its axes and is followed by a `reshape`; `spelling.py` joins the two again."""

from pipeline.formats.onnx.building import binary, clip, reshape
from pipeline.formats.onnx.draft import Layer, layer
from pipeline.formats.onnx.node import Node, converts

# Operator → the function before, the reduction, the function after.
REDUCTIONS = {
    "ReduceMean": ("", "mean", ""),
    "ReduceSum": ("", "sum", ""),
    "ReduceMax": ("", "max", ""),
    "ReduceMin": ("", "min", ""),
    "ReduceL1": ("abs", "sum", ""),
    "ReduceL2": ("square", "sum", "sqrt"),
    "ReduceSumSquare": ("square", "sum", ""),
    "ReduceLogSum": ("", "sum", "log"),
}


def _axes(node: Node) -> list[int]:
    none_is_all = not node.attribute("noop_with_empty_axes")
    return sorted(node.axes() or range(node.x.rank if none_is_all else 0))


def _collapse(kind: str, x: Layer, axes: list[int]) -> Layer:
    return layer(kind, x, axis=axes, keep=True) if axes else x


def _finish(node: Node, y: Layer, axes: list[int]) -> Layer:
    return y if node.attribute("keepdims") else reshape(y, [n for axis, n in enumerate(y.shape) if axis not in axes])


def _reduce(node: Node) -> Layer:
    (before, kind, after), axes = REDUCTIONS[node.operator], _axes(node)
    y = _collapse(kind, layer(before, node.x) if before else node.x, axes)
    return _finish(node, layer(after, y) if after else y, axes)


for _name, _kinds in REDUCTIONS.items():
    converts(_name, to=", ".join(f"`{kind}`" for kind in _kinds if kind))(_reduce)


@converts("ReduceLogSumExp", to="`max`, `exp`, `sum`, `log`")
def _log_sum_exp(node: Node) -> Layer:
    axes = _axes(node)
    largest = clip(_collapse("max", node.x, axes), -3e38, 3e38)  # finite, or ∞ − ∞ would follow
    total = _collapse("sum", layer("exp", binary("sub", node.x, largest)), axes)
    return _finish(node, binary("add", layer("log", total), largest), axes)


@converts("ArgMax", "ArgMin", to="`argmax`, `argmin`", limits="The positions come back as float32.")
def _pick(node: Node) -> Layer:
    axis, last = node.axis(node.attribute("axis")), bool(node.attribute("select_last_index"))
    return _finish(node, layer(node.operator.lower(), node.x, axis=axis, keep=True, last=last), [axis])


@converts("GlobalAveragePool", "GlobalMaxPool", to="`global_avg_pool`, `global_max_pool`")
def _global_pool(node: Node) -> Layer:
    return _collapse("max" if node.operator == "GlobalMaxPool" else "mean", node.x, list(range(2, node.x.rank)))
