"""Mark the nodes whose input has been through a ReLU. About half of it is then 0, which a kernel may pass over."""

from dataclasses import replace

from pipeline.graph.graph import Graph, Node

_KEEP_ZEROS = ("concat", "slice", "flatten", "reshape", "permute", "pad", "max_pool")


def mark_rectified(graph: Graph) -> Graph:
    nodes, rectified = [], set[str]()
    for node in graph.nodes:
        reads_zeros = not rectified.isdisjoint(node.inputs)
        last = node.epilogue[-1] if node.epilogue else node
        if _rectifies(last) or (last.kind in _KEEP_ZEROS and reads_zeros):
            rectified.add(node.name)
        nodes.append(replace(node, sparse=True) if reads_zeros and node.kind in ("conv", "dense") else node)
    return replace(graph, nodes=tuple(nodes))


def _rectifies(node: Node) -> bool:
    return node.kind in ("relu", "relu6") or (node.kind == "clip" and node.params["min"] == 0)
