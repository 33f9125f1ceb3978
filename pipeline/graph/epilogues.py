"""Merge element-wise layers into the node that makes their input, so that they run before its result is stored."""

from dataclasses import replace

from pipeline.graph.graph import Graph, Node, obstacle
from pipeline.layers import KINDS, joining, rearranging
from pipeline.layers.elementwise import Binary, Function

MOST_STEPS = 8  # keeps a kernel's arguments and its compile time small
_WITHOUT_KERNEL = {"constant", *(kind.name for kind in (*rearranging.KINDS, *joining.KINDS))}


def is_elementwise(node: Node) -> bool:
    return isinstance(KINDS[node.kind], Function) or node.kind in ("batch_norm", "scale", "prelu")


def fuse_epilogues(graph: Graph) -> Graph:
    """A merged node takes the place of its last layer, by which time all that it reads exists."""
    nodes: dict[str, Node] = {}
    position = {node.name: number for number, node in enumerate(graph.nodes)}
    for node in graph.nodes:
        makers = sorted(nodes.keys() & set(node.inputs), key=lambda name: -position[name])
        for before in [nodes[name] for name in makers if is_elementwise(node)]:
            if reason := _obstacle(graph, before, node):
                node = replace(node, unfused=node.unfused or reason)
                continue
            del nodes[before.name]
            epilogue = (*before.epilogue, node.as_step(before.name))
            node = replace(before, name=node.name, epilogue=epilogue, layers=before.layers + node.layers)
            break
        nodes[node.name] = node
    return replace(graph, nodes=tuple(nodes.values()))


def _obstacle(graph: Graph, before: Node, node: Node) -> str:
    if before.kind in _WITHOUT_KERNEL:
        return f"{before.name} only moves values"
    if before.shape != node.shape:
        return f"{before.name} is broadcast"
    if len(before.epilogue) == MOST_STEPS:
        return f"{before.name} already ends in {MOST_STEPS} fused layers"
    binary = isinstance(KINDS[node.kind], Binary)
    switch = "batch_norm" if node.kind == "batch_norm" else "residual" if binary else "activation"
    return obstacle(graph, before, node, switch)
