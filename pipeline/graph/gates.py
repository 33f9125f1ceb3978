"""Merge a squeeze-and-excite product into the 1×1 convolution that reads it: the gate becomes a second input."""

from dataclasses import replace

from pipeline.graph.graph import Graph, Node, obstacle
from pipeline.layers.window import Window


def merge_gates(graph: Graph) -> Graph:
    nodes = {node.name: node for node in graph.nodes}
    for node in graph.nodes:
        product = nodes.get(node.inputs[0]) if _is_pointwise(node) else None
        if product is None or product.kind != "mul" or product.epilogue or obstacle(graph, product, node, "chains"):
            continue
        by_shape = {graph.shapes[name]: name for name in product.inputs}
        wanted = (product.shape, (*product.shape[:2], 1, 1))
        if len(by_shape) == 2 and by_shape.keys() == set(wanted):
            inputs = tuple(by_shape[shape] for shape in wanted)
            nodes[node.name] = replace(node, inputs=inputs, layers=product.layers + node.layers)
            del nodes[product.name]
    return replace(graph, nodes=tuple(nodes.values()))


def _is_pointwise(node: Node) -> bool:
    if node.kind != "conv" or len(node.shape) != 4 or node.shortcut:
        return False
    return (node.params["window"], node.params["groups"]) == (Window((1, 1)), 1) and node.params["out"] > 1
