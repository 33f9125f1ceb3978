"""Whether a GPU runs the whole program from one resident kernel: it pays when launching takes longer than computing."""

import hashlib
import math
from dataclasses import replace

from pipeline.graph.graph import Graph
from pipeline.operators.operator import Choice, Chooser
from pipeline.operators.target import Target

SEPARATE = Choice("separate")
_RESIDENT = [Choice("resident", "", (crowd,)) for crowd in (1, 2)]
_MOST_NODES = 160  # the kernel's table has to fit in local memory, and its code compiles as one function
_VALUES_PER_UNIT = 12_000  # for each node on average


def choose_residence(graph: Graph, target: Target, chooser: Chooser) -> Target:
    """The target to lower for: the same one, or one that is not resident."""
    if target.is_cpu or "resident" not in target.features:
        return target
    values = sum(math.prod(node.shape) for node in graph.nodes)
    pays = len(graph.nodes) > 1 and values < _VALUES_PER_UNIT * target.units * len(graph.nodes)
    resident = _RESIDENT[: 2 if "wgmma" in target.features else 1]
    candidates = [*resident, SEPARATE] if pays else [SEPARATE, *resident]
    size = sum(len(node.inputs) for node in graph.nodes) + len(graph.inputs) + len(graph.outputs)
    outline = repr([(node.kind, node.shape, node.options.dtype) for node in graph.nodes])
    config_id = f"launches {hashlib.blake2s(outline.encode(), digest_size=8).hexdigest()}"
    if size <= _MOST_NODES and (choice := chooser.choose(config_id, candidates)) != SEPARATE:
        return replace(target, crowd=choice.tile[0])
    return replace(target, features=target.features - {"resident"})
