"""Graph → program: a pure function of the graph, a target and a set of choices."""

from collections.abc import Mapping

from pipeline.compiler.chains import find_chains, lower_chain
from pipeline.compiler.destinations import Destinations
from pipeline.compiler.layouts import Form, conversion, port_tensor, result_form
from pipeline.compiler.memory import plan_memory
from pipeline.compiler.program import Program
from pipeline.compiler.residence import choose_residence
from pipeline.graph.epilogues import fuse_epilogues
from pipeline.graph.folding import fold_batch_norms
from pipeline.graph.gates import merge_gates
from pipeline.graph.graph import Graph, Node
from pipeline.graph.padding import merge_padding
from pipeline.operators.families import configure
from pipeline.operators.operator import Choice, Chooser, Draft, Operator
from pipeline.operators.rearranging import view_of
from pipeline.operators.target import Target
from pipeline.operators.tensor import Tensor, require_indexable


def lower(graph: Graph, target: Target, choices: Mapping[str, Choice] | None = None) -> Program:
    graph = merge_gates(fuse_epilogues(fold_batch_norms(merge_padding(graph))))
    if any(node.options.portable for node in graph.nodes):
        target = target.portable()
    chooser = Chooser(choices or {})
    lowering = _Lowering(graph, target := choose_residence(graph, target, chooser), chooser)
    inputs = {port.name: lowering.values[port.value] for port in graph.inputs}
    for nodes in find_chains(graph, target, lowering.chooser):
        lowering.add(*nodes)
    outputs = lowering.destinations.outputs
    for port in graph.outputs:
        if lowering.values[port.value] != outputs[port.name]:
            lowering.convert(port.value, outputs[port.name])
    operators = tuple(lowering.operators)
    memory = plan_memory(operators, target)
    return Program(graph, target, operators, inputs, outputs, memory, lowering.chooser.decisions)


class _Lowering:
    def __init__(self, graph: Graph, target: Target, chooser: Chooser) -> None:
        self.target, self.chooser = target, chooser
        self.destinations = Destinations(graph, target)
        self.values = {port.value: port_tensor(port, "input") for port in graph.inputs}
        self.operators: list[Operator] = []
        self._converted: dict[tuple[str, Form], Tensor] = {}

    def add(self, *nodes: Node) -> None:
        """One node, or a chain of them."""
        first, last = nodes[0], nodes[-1]
        require_indexable(last.name, last.shape)  # a broadcast view takes no memory, but its positions are counted too
        operands = {name: self.values[name] for node in nodes for name in node.reads() if name in self.values}
        for name in first.inputs[: 1 if first.kind == "matmul" else None]:
            operands[name] = self._operand(first, name)
        inputs = [operands[name] for name in first.inputs]
        if view := view_of(first, inputs):
            operator = Draft(first, operands, view, self.target, self.chooser).finish()
        else:
            main = next((x for x in inputs if x.shape == first.shape), inputs[0])
            output = self.destinations.of(last, result_form(last, main, self.target))
            if len(nodes) > 1:
                operator = lower_chain(nodes, operands, output, self.target, self.chooser)
            else:
                operator = configure(Draft(first, operands, output, self.target, self.chooser))
        self.operators.append(operator)
        self.values[last.name] = operator.output

    def convert(self, name: str, output: Tensor) -> Tensor:
        node = Node(name, "convert", {}, (name,), output.shape)
        self.operators.append(configure(Draft(node, {name: self.values[name]}, output, self.target, self.chooser)))
        return output

    def _operand(self, node: Node, name: str) -> Tensor:
        tensor = self.values[name]
        form = conversion(node, tensor, self.target)
        if form is None:
            return tensor
        if (name, form) not in self._converted:
            self._converted[name, form] = self.convert(name, form.new(name, tensor.shape))
        return self._converted[name, form]
