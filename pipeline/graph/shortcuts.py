"""Merge the sum of a convolution and a 1×1 convolution, a residual block's shortcut, into one deeper product."""

from dataclasses import replace

from pipeline.graph.graph import Graph, Node, obstacle


def merge_shortcuts(graph: Graph) -> Graph:
    """The shortcut's input becomes the merged node's second."""
    nodes: dict[str, Node] = {}
    for node in graph.nodes:
        terms = [nodes[name] for name in dict.fromkeys(node.inputs) if name in nodes] if node.kind == "add" else []
        if len(terms) == 2 and all(_can_merge(graph, term, node) for term in terms):
            main, shortcut = sorted(terms, key=lambda term: (_is_shortcut(term), term.params["window"].stride))
            if _is_shortcut(shortcut):
                del nodes[main.name], nodes[shortcut.name]
                layers = main.layers + shortcut.layers + node.layers
                node = replace(
                    main, name=node.name, inputs=main.inputs + shortcut.inputs, shortcut=shortcut, layers=layers
                )
        nodes[node.name] = node
    return replace(graph, nodes=tuple(nodes.values()))


def _can_merge(graph: Graph, term: Node, total: Node) -> bool:
    if term.kind != "conv" or term.shortcut or term.shape != total.shape or len(term.shape) != 4:
        return False
    plain = (term.params["groups"], term.params["method"]) == (1, "auto") and term.options.layout in ("auto", "nhwc")
    whole_vectors = graph.shapes[term.inputs[0]][1] % 8 == 0
    return plain and whole_vectors and not any(obstacle(graph, term, total, each) for each in ("residual", "chains"))


def _is_shortcut(node: Node) -> bool:
    return node.params["window"].taps == 1 and not any(node.params["window"].pad)
