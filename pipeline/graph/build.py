"""Model → graph: only what the outputs need, with identities looked through."""

from pipeline.description.model import Model
from pipeline.graph.graph import Graph, Node, Port
from pipeline.layers.kind import Shape


def build_graph(model: Model) -> Graph:
    source = {port.name: port.name for port in model.inputs}
    nodes = []
    for layer in model.layers:
        inputs = tuple(source[name] for name in layer.inputs)
        if layer.kind == "identity":
            source[layer.path] = inputs[0]
            continue
        source[layer.path] = layer.path
        nodes.append(
            Node(layer.path, layer.kind, layer.params, inputs, layer.shape, layer.tensors, layer.options, (layer.path,))
        )

    needed = {source[port.source] for port in model.outputs}
    for node in reversed(nodes):
        if node.name in needed:
            needed.update(node.inputs)
    return Graph(
        tuple(_port(port.name, port.name, port.shape, port.layout) for port in model.inputs),
        tuple(node for node in nodes if node.name in needed),
        tuple(_port(port.name, source[port.source], port.shape, port.layout) for port in model.outputs),
    )


def _port(name: str, value: str, shape: Shape, layout: str) -> Port:
    return Port(name, value, (shape[0], shape[-1], *shape[1:-1]) if layout == "nhwc" else shape, layout)
