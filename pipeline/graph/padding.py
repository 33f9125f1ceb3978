"""Merge zero padding into the convolution that reads it. A pool's own padding means something else, so it stays."""

from dataclasses import replace

from pipeline.graph.graph import Graph, Node, obstacle


def merge_padding(graph: Graph) -> Graph:
    nodes = {node.name: node for node in graph.nodes}
    for node in graph.nodes:
        pad = nodes.get(node.inputs[0]) if node.kind in ("conv", "depthwise_conv") else None
        if pad is None or pad.kind != "pad" or not _adds_zeros_around(pad):
            continue
        if reason := obstacle(graph, pad, node, "pad"):
            nodes[node.name] = replace(node, unfused=reason)
            continue
        (top, bottom), (left, right) = ((0, 0), *pad.params["widths"][2:])[-2:]
        window = node.params["window"]
        window = replace(window, pad=tuple(map(sum, zip(window.pad, (top, left, bottom, right), strict=True))))
        params = {**node.params, "window": window}
        nodes[node.name] = replace(node, params=params, inputs=pad.inputs, layers=pad.layers + node.layers)
        del nodes[pad.name]
    return replace(graph, nodes=tuple(nodes.values()))


def _adds_zeros_around(pad: Node) -> bool:
    params = pad.params
    return params["mode"] == "constant" and params["value"] == 0 and not any(map(any, params["widths"][:2]))
