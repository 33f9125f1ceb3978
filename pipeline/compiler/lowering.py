"""Graph → program: a pure function of the graph, a target and a set of choices."""

from collections.abc import Mapping

from pipeline.compiler.chains import APART, Chain, find_chains
from pipeline.compiler.destinations import Destinations
from pipeline.compiler.joining import join_pair, join_stem, join_strips
from pipeline.compiler.layouts import Form, conversion, port_tensor, result_form
from pipeline.compiler.memory import plan_memory
from pipeline.compiler.pairs import sizes_of
from pipeline.compiler.program import Program
from pipeline.compiler.residence import choose_residence
from pipeline.compiler.strips import cut_of
from pipeline.graph.epilogues import fuse_epilogues
from pipeline.graph.folding import fold_batch_norms
from pipeline.graph.gates import merge_gates
from pipeline.graph.graph import Graph, Node
from pipeline.graph.padding import merge_padding
from pipeline.graph.shortcuts import merge_shortcuts
from pipeline.graph.sparsity import mark_rectified
from pipeline.operators.families import configure
from pipeline.operators.operator import Choice, Chooser, Draft, Operator
from pipeline.operators.rearranging import view_of
from pipeline.operators.target import Target
from pipeline.operators.tensor import Tensor, require_indexable


def lower(graph: Graph, target: Target, choices: Mapping[str, Choice] | None = None) -> Program:
    if any(node.options.portable for node in graph.nodes):
        target = target.portable()
    graph = fold_batch_norms(merge_padding(graph))
    if "ptx" in target.features:  # elsewhere, it would cost a convolution the use of Winograd's method
        graph = merge_shortcuts(graph)
    graph = merge_gates(fuse_epilogues(graph))
    if target.is_cpu:
        graph = mark_rectified(graph)
    chooser = Chooser(choices or {})
    lowering = _Lowering(graph, target := choose_residence(graph, target, chooser), chooser)
    inputs = {port.name: lowering.values[port.value] for port in graph.inputs}
    for found in find_chains(graph, target, chooser):
        lowering.add(found)
    outputs = lowering.destinations.outputs
    for port in graph.outputs:
        if lowering.values[port.value] != outputs[port.name]:
            lowering.convert(port.value, outputs[port.name])
    operators = tuple(lowering.operators)
    memory = plan_memory(operators, target)
    return Program(graph, target, operators, inputs, outputs, memory, lowering.chooser.decisions)


class _Lowering:
    def __init__(self, graph: Graph, target: Target, chooser: Chooser) -> None:
        self.graph, self.target, self.chooser = graph, target, chooser
        self.destinations = Destinations(graph, target)
        self.values = {port.value: port_tensor(port, "input") for port in graph.inputs}
        self.operators: list[Operator] = []
        self._means: dict[str, Tensor] = {}
        self._converted: dict[tuple[str, Form], Tensor] = {}

    def add(self, found: Chain) -> None:
        first, last = found.nodes[0], found.nodes[-1]
        require_indexable(last.name, last.shape)  # a broadcast view takes no memory, but its positions are counted too
        operands = {name: self.values[name] for node in found.nodes for name in node.reads() if name in self.values}
        for name in first.inputs[: 1 if first.kind == "matmul" else None]:
            operands[name] = self._operand(first, name)
        inputs = [operands[name] for name in first.inputs]
        if view := view_of(first, inputs):
            operator = Draft(first, operands, view, self.target, self.chooser).finish()
        else:
            main = next((x for x in inputs if x.shape == first.shape), inputs[0])
            output = self.destinations.of(last, result_form(last, main if first is last else None, self.target))
            operator = self._configure(found, operands, output)
        self.operators.append(operator)
        self.values[last.name] = operator.output

    def _configure(self, found: Chain, operands: dict[str, Tensor], output: Tensor) -> Operator:
        nodes, graph, target = found.nodes, self.graph, self.target
        if found.choice == APART:
            return configure(Draft(nodes[0], operands, output, target, self.chooser))
        if found.choice.method == "stem":
            return join_stem(found, operands, output, target, self.chooser)
        if found.choice.method == "pair":
            wide, form = nodes[-2], result_form(nodes[-2], None, target)
            middle = form.new(wide.name, wide.shape, "scratch")
            if graph.readers[wide.name] > 1:
                middle = self.values[wide.name] = self.destinations.of(wide, form)
            return join_pair(found, sizes_of(graph, nodes), operands, (middle, output), target, self.chooser)
        cut, means = cut_of(graph, nodes, target, found.choice.tile), None
        if cut.means:
            shape = (*output.shape[:2], cut.strips, 1)
            means = self._means[nodes[-1].name] = Tensor.new("means of strips", "arena", shape, "f32", (0, 2, 3, 1))
        return join_strips(found, cut, operands, output, means, self.chooser)

    def convert(self, name: str, output: Tensor) -> Tensor:
        node = Node(name, "convert", {}, (name,), output.shape)
        self.operators.append(configure(Draft(node, {name: self.values[name]}, output, self.target, self.chooser)))
        return output

    def _operand(self, node: Node, name: str) -> Tensor:
        if node.kind == "global_avg_pool" and name in self._means:
            return self._means[name]
        tensor = self.values[name]
        form = conversion(node, tensor, self.target)
        if form is None:
            return tensor
        if (name, form) not in self._converted:
            self._converted[name, form] = self.convert(name, form.new(name, tensor.shape))
        return self._converted[name, form]
