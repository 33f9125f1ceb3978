"""Mark each batch norm that can be folded into the weights of the layer before it. A device kernel does the folding."""

from dataclasses import replace

from pipeline.graph.graph import Graph, Node, obstacle


def fold_batch_norms(graph: Graph) -> Graph:
    nodes: dict[str, Node] = {}
    for node in graph.nodes:
        before = nodes.get(node.inputs[0]) if node.kind == "batch_norm" else None
        if before and _has_weights_per_channel(before) and not obstacle(graph, before, node, "batch_norm"):
            del nodes[before.name]
            node = replace(before, name=node.name, folded=node, layers=before.layers + node.layers)
        nodes[node.name] = node
    return replace(graph, nodes=tuple(nodes.values()))


def _has_weights_per_channel(node: Node) -> bool:
    weighted = node.kind in ("conv", "depthwise_conv", "conv_transpose", "dense")
    return weighted and node.params.get("axis", 1) == 1 and node.folded is None
