"""Preparing weights on the device, once: folding batch norm into them, and packing them as a core reads them.

These kernels look every position up in tables, so that one compiled kernel serves all shapes and packings.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.graph.graph import Node
from pipeline.layers.kind import Array, Shape
from pipeline.operators.body import Body, BodyWriter, Pair
from pipeline.operators.operator import Draft
from pipeline.operators.target import Target
from pipeline.operators.tensor import Mode, Role, Tensor


def stored(node: Node, role: str, shape: Shape, where: Role = "constant") -> Tensor:
    """A private float32 copy of one of a layer's tensors, so that changing it in place harms no other reader."""
    return Tensor.new(node.tensors[role], where, shape, content=node.tensors[role])


def generic_body(
    target: Target, template: str, extent: Pair, reads: dict[str, Tensor], writes: dict[str, Tensor], **values: Any
) -> Body:
    """A body that sees each tensor as a flat array of any length."""
    writer = BodyWriter(target)
    for name, tensor in (reads | writes).items():
        values[name] = writer.bind(name, replace(tensor, axes=((Mode(2, 1),),)), writes=name in writes)
    body = writer.write(template, extent, (64, 256) if target.is_cpu else (16, 64), values, generic=True)
    return replace(body, arguments=tuple(replace(each, tensor=(reads | writes)[each.name]) for each in body.arguments))


def norm_vectors(draft: Draft, norm: Node, channels: int, bias: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The scale and shift that a batch norm comes to, applied after an optional bias."""
    roles = {"mean": "running_mean", "variance": "running_var", "gamma": "weight", "beta": "bias"}
    given = {name: stored(norm, role, (channels,), "staging") for name, role in roles.items() if role in norm.tensors}
    return _scale_and_shift(draft, channels, norm.params["eps"], given | ({"bias": bias} if bias else {}))


def summed(draft: Draft, first: Tensor | None, second: Tensor | None) -> Tensor | None:
    """Of two biases, either of which may be missing."""
    if first and second:
        return _scale_and_shift(draft, first.size, 0, {"bias": first, "beta": second})[1]
    return first or second


def _scale_and_shift(draft: Draft, channels: int, eps: float, given: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    neutral = {"mean": 0.0, "variance": 1.0, "gamma": 1.0, "beta": 0.0, "bias": 0.0}
    reads = {name: given.get(name) or Tensor.table(np.full(channels, value)) for name, value in neutral.items()}
    reads["eps"] = Tensor.table(np.array([float(eps)]))
    writes = {name: Tensor.new(name, "constant", (channels,)) for name in ("scale", "shift")}
    draft.prepare.append(generic_body(draft.target, "prepare/norm.cl", (1, channels), reads, writes))
    return writes["scale"], writes["shift"]


def fold(draft: Draft, weight: Tensor, node: Node | None = None) -> Tensor | None:
    """Fold the node's batch norm, if any, into weights seen as [output channels, rest]. Returns the bias to add."""
    node, channels = node or draft.node, weight.shape[0]
    bias = (
        stored(node, "bias", (channels,), "staging" if node.folded else "constant") if "bias" in node.tensors else None
    )
    if node.folded is None:
        return bias
    scale, shift = norm_vectors(draft, node.folded, channels, bias)
    reads = {"scale": scale, "rows": Tensor.table(weight.offsets(0))}
    if not weight.has_neighbours(1):
        reads["columns"] = Tensor.table(weight.offsets(1))
    extent = (channels, weight.shape[1])
    draft.prepare.append(generic_body(draft.target, "prepare/fold.cl", extent, reads, {"weight": weight}))
    return shift


def pack(
    draft: Draft, source: Tensor, packed: Tensor, padded_run: int, part: str = "", stretch: slice = slice(None)
) -> None:
    """Copy [groups, columns, runs, run] into [groups, columns, depth], where each axis may be longer: the rest is 0.

    `part` names a function of each value's bits, for a core that multiplies values in parts. Only a `stretch` of
    the depth is filled.
    """
    places = packed.offsets(2)[stretch]
    columns, depth = packed.shape[1], len(places)
    missing = -(2**31)

    def padded(offsets: Array, size: int) -> Array:
        longer = np.full((len(offsets), size), missing)
        longer[:, : offsets.shape[1]] = offsets
        return longer.reshape(1, -1)

    def outer(tensor: Tensor, first: int) -> Array:
        return np.add.outer(tensor.offsets(first), tensor.offsets(first + 1))

    once = source.storage.role == "staging"
    tables = {
        "source_rows": padded(outer(source, 0), columns),
        "source_columns": padded(padded(outer(source, 2), padded_run), depth),
        "packed_rows": outer(packed, 0),
        "packed_columns": places,
    }
    reads = {name: Tensor.table(table.ravel(), "staging" if once else "constant") for name, table in tables.items()}
    extent = (packed.shape[0] * columns, depth)
    body = generic_body(
        draft.target, "prepare/pack.cl", extent, reads | {"source": source}, {"packed": packed}, part=part
    )
    (draft.prepare if once else draft.launches).append(body)
