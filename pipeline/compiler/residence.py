"""Whether a GPU runs the whole program from one resident kernel: it pays when launching takes longer than computing."""

import hashlib
import math
from dataclasses import replace

from pipeline.graph.graph import Graph, Node
from pipeline.operators.operator import Choice, Chooser
from pipeline.operators.target import Target

RESIDENT, SEPARATE = Choice("resident"), Choice("separate")
_MOST_NODES = 160  # the kernel's table has to fit in local memory, and its code compiles as one function
_VALUES_PER_UNIT = 14_000  # for each node on average; 200 multiplications count as a value


def choose_residence(graph: Graph, target: Target, chooser: Chooser) -> Target:
    """The target to lower for: the same one, or one that is not resident."""
    if target.is_cpu or "resident" not in target.features:
        return target
    values = sum(math.prod(node.shape) for node in graph.nodes)
    products = sum(math.prod(node.shape) * _depth(graph, node) for node in graph.nodes)
    pays = len(graph.nodes) > 1 and values + products / 200 < _VALUES_PER_UNIT * target.units * len(graph.nodes)
    candidates = [RESIDENT, SEPARATE] if pays else [SEPARATE, RESIDENT]
    size = sum(len(node.inputs) for node in graph.nodes) + len(graph.inputs) + len(graph.outputs)
    outline = repr([(node.kind, node.shape, node.options.dtype) for node in graph.nodes])
    config_id = f"launches {hashlib.blake2s(outline.encode(), digest_size=8).hexdigest()}"
    if size <= _MOST_NODES and chooser.choose(config_id, candidates) == RESIDENT:
        return target
    return replace(target, features=target.features - {"resident"})


def _depth(graph: Graph, node: Node) -> int:
    """The multiplications that go into one value."""
    if node.kind in ("dense", "matmul"):
        return graph.shapes[node.inputs[0]][node.params.get("axis", -1)]
    return (
        graph.shapes[node.inputs[0]][1] // node.params["groups"] * node.params["window"].taps
        if node.kind == "conv"
        else 0
    )
