"""Where each node writes: straight into the caller's output or its part of a concat if it can, else to a new tensor."""

from pipeline.compiler.layouts import Form, form_for, port_tensor
from pipeline.graph.graph import Graph, Node
from pipeline.operators.rearranging import slices
from pipeline.operators.target import Target
from pipeline.operators.tensor import Tensor


class Destinations:
    def __init__(self, graph: Graph, target: Target) -> None:
        self._graph, self._target = graph, target
        self.outputs = {port.name: port_tensor(port, "output") for port in graph.outputs}
        self._returned = {
            port.value: self.outputs[port.name] for port in graph.outputs if graph.readers[port.value] == 1
        }
        # The last concat wins: earlier ones that join the same values then become views of it.
        self._joined_by = {name: node for node in graph.nodes if node.kind == "concat" for name in node.inputs}
        self._joins: dict[str, Tensor] = {}

    def of(self, node: Node, form: Form) -> Tensor:
        if node.name in self._joins:
            return self._joins[node.name]
        own = form.new(node.name, node.shape)
        place = self._returned.get(node.name)
        if place and place.axes == own.axes and (own.dtype == "f32" or node.kind != "batch_norm"):
            return place
        reshapes = "shuffle" in node.params and node.params["shuffle"].is_reshape  # it needs an unbroken output
        if not reshapes and (join := self._joined_by.get(node.name)):
            shapes = [self._graph.shapes[name] for name in join.inputs]
            place = slices(self._whole(join), join.params["axis"], shapes)[join.inputs.index(node.name)]
            if (place.dtype, place.layout) == (own.dtype, own.layout) and place.stride(own.order[-1]) in (0, 1):
                return place
        return own

    def _whole(self, join: Node) -> Tensor:
        """Outer concats first, without recursion: they may nest thousands deep."""
        pending = [join]
        while pending[-1].name not in self._joins and pending[-1].name in self._joined_by:
            pending.append(self._joined_by[pending[-1].name])
        for node in reversed(pending):
            self._joins[node.name] = self.of(node, form_for(node, node.shape, self._target))
        return self._joins[join.name]
