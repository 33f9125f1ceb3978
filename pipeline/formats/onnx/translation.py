"""Walk an ONNX graph and turn each node into layers, collecting every reason why one cannot be."""

from collections.abc import Iterable, Sequence

import onnx
from onnx import AttributeProto, NodeProto, TensorProto

from pipeline.formats.onnx.draft import Layer, Outputs, constant
from pipeline.formats.onnx.folding import ALWAYS_FOLDED, FOLDED, fold
from pipeline.formats.onnx.functions import EXPANDED, bound_nodes, standard_function
from pipeline.formats.onnx.inference import infer_outputs, type_of
from pipeline.formats.onnx.inputs import BATCH, FLOATS, Port
from pipeline.formats.onnx.node import Node
from pipeline.formats.onnx.operators import OPERATORS
from pipeline.formats.onnx.refusal import Refusal
from pipeline.formats.onnx.source import STANDARD_DOMAINS, Source

# None stands for the output of a refused node whose shape cannot be told.
Scope = dict[str, Layer | None]
SUPPORTED = {*OPERATORS, *ALWAYS_FOLDED, *EXPANDED, "If"}
DEEPEST_CALL = 32


class Translation:
    """One pass over the model, for one size of the batch. `outputs` is complete only if there are no `problems`."""

    def __init__(self, source: Source, ports: Sequence[Port], batch: int) -> None:
        self.source, self.problems = source, list[str]()
        self.inputs = [
            Layer("input", tuple(batch if size == BATCH else int(size) for size in port.dimensions), name=port.name)
            for port in ports
        ]
        # Layers compute in floating point, so tensors that ONNX types as integers may only be moved or cast.
        self._whole = {each for each, port in zip(self.inputs, ports, strict=True) if port.whole}
        self._depth = 0
        self.branches: list[bool] = []  # which way each If went
        self.outputs = self._outputs()

    def _outputs(self) -> Outputs:
        graph = self.source.graph
        scope: Scope = dict.fromkeys(info.name for info in graph.input)
        scope |= {name: constant(array, name) for name, array in self.source.stored.items()}
        scope |= {each.name: each for each in self.inputs}
        names = [info.name for info in graph.output]
        self._run(graph.node, scope, names, self.source.opset, self.problems)
        for name in names:
            if name not in scope:
                self.problems.append(f"output {name!r}: no node makes it")
            elif (made := scope[name]) and made.is_constant and (0 in made.shape or made.value.dtype == object):
                self.problems.append(f"output {name!r}: holds no numbers")
        return {name: made for name in names if (made := scope.get(name))}

    def _run(
        self, nodes: Iterable[NodeProto], scope: Scope, wanted: Sequence[str], opset: int, problems: list[str]
    ) -> None:
        nodes, needed = list(nodes), set(wanted)
        for proto in reversed(nodes):
            if needed.intersection(proto.output):
                needed.update(_reads(proto))
        for proto in nodes:
            if not needed.intersection(proto.output):
                continue
            try:
                results = self._translate(proto, scope, opset)
                if missing := needed.intersection(proto.output[len(results) :]):
                    raise Refusal(f"its extra output {min(missing)!r} is not supported")
            except Refusal as refusal:
                problems.append(f"node {proto.name or proto.output[0]!r} ({proto.op_type}): {refusal}")
                results = _stand_ins(proto, scope, opset)
            scope.update(zip(proto.output, results, strict=False))

    def _translate(self, proto: NodeProto, scope: Scope, opset: int) -> Sequence[Layer | None]:
        if undefined := [name for name in proto.input if name and name not in scope]:
            raise Refusal(f"reads {undefined[0]!r}, which no earlier node makes")
        inputs = [scope[name] if name else None for name in proto.input]
        function = self.source.functions.get((proto.domain, proto.op_type, proto.overload))
        schema = None if function else _schema(proto, opset)
        if any(name and scope[name] is None for name in proto.input):
            return [None] * len(proto.output)
        if schema is None:
            assert function
            return self._call(bound_nodes(function, proto), _arguments(function, inputs), function.output, opset)
        node = Node(proto, schema, inputs)
        try:
            results = fold(node, self.source, opset) or self._convert(node, scope, opset)
        except (ValueError, IndexError, TypeError, ArithmeticError) as error:
            raise Refusal(f"its attributes and inputs do not fit together: {error}") from None
        if node.unread:
            raise Refusal(f"attribute `{min(node.unread)}` is not supported")
        return results

    def _convert(self, node: Node, scope: Scope, opset: int) -> Sequence[Layer | None]:
        if node.operator == "If":
            return self._branch(node, scope, opset)
        if node.operator in EXPANDED:
            types = [type_of(each, each in self._whole) for each in node.given]
            function, version = standard_function(node, types, opset)
            node.unread.clear()  # the definition reads them
            body = bound_nodes(function, node.proto, node.schema)
            return self._call(body, _arguments(function, node.given), _asked_for(function, node.proto), version)
        if node.operator not in OPERATORS:
            raise Refusal("this operator is supported only on constants")
        operator = OPERATORS[node.operator]
        whole = not self._whole.isdisjoint(node.inputs)
        if whole and not operator.moves:
            raise Refusal("computes with integers at run time")
        made = operator.convert(node)
        results = [made] if isinstance(made, Layer) else list(made)
        if node.operator in ("Cast", "CastLike"):
            return [self._cast(node, results[0])]
        if whole or node.operator in ("ArgMax", "ArgMin"):
            self._whole.update(results)
        return results

    def _cast(self, node: Node, x: Layer) -> Layer:
        like = node.input(1)
        target = node.attribute("to") or type_of(like, like in self._whole).tensor_type.elem_type
        if x.is_constant:
            return constant(x.value.astype(onnx.helper.tensor_dtype_to_np_dtype(target)), x.name)
        if target in FLOATS:
            return Layer("identity", x.shape, (x,)) if x in self._whole else x
        if x in self._whole and target in (TensorProto.INT32, TensorProto.INT64):
            return x
        raise Refusal(f"casts to {TensorProto.DataType.Name(target).lower()} at run time")

    def _branch(self, node: Node, scope: Scope, opset: int) -> Sequence[Layer | None]:
        otherwise, then = node.attribute("else_branch"), node.attribute("then_branch")
        self.branches.append(all(node.numbers("cond")))
        graph = then if self.branches[-1] else otherwise
        stored = {tensor.name: constant(self.source.array(tensor), tensor.name) for tensor in graph.initializer}
        return self._call(graph.node, scope | stored, [info.name for info in graph.output], opset)

    def _call(
        self, nodes: Iterable[NodeProto], scope: Scope, wanted: Sequence[str], opset: int
    ) -> Sequence[Layer | None]:
        if self._depth == DEEPEST_CALL:
            raise Refusal(f"functions and branches nest more than {DEEPEST_CALL} deep")
        problems: list[str] = []
        self._depth += 1
        self._run(nodes, scope, wanted, opset, problems)
        self._depth -= 1
        problems += [f"no node makes {name!r}" for name in wanted if name and name not in scope]
        if problems:
            raise Refusal(f"inside it, {'; '.join(problems)}")
        return [scope.get(name) for name in wanted]


def _stand_ins(proto: NodeProto, scope: Scope, opset: int) -> list[Layer | None]:
    """Tensors shaped as a refused node's outputs, so that the nodes after it are checked in full too."""
    shapes = {name: shape for name, (element, shape) in infer_outputs(proto, scope, opset).items() if element in FLOATS}
    return [Layer("input", shapes[name], name=name) if name in shapes else None for name in proto.output]


def _schema(proto: NodeProto, opset: int) -> onnx.defs.OpSchema:
    """The specification of a supported operator, which the node has been checked against."""
    if proto.domain not in STANDARD_DOMAINS:
        raise Refusal(f"operators of the domain {proto.domain!r} are not supported")
    if proto.op_type not in SUPPORTED and proto.op_type not in FOLDED:
        raise Refusal("this operator is not supported")
    if not onnx.defs.has(proto.op_type, opset):
        raise Refusal(f"opset {opset} has no such operator")
    schema = onnx.defs.get_schema(proto.op_type, opset)
    for attribute in proto.attribute:
        if attribute.name not in schema.attributes:
            raise Refusal(f"attribute `{attribute.name}` is not part of this operator in opset {opset}")
        if attribute.type != schema.attributes[attribute.name].type.value:  # type: ignore[attr-defined]
            raise Refusal(f"attribute `{attribute.name}` has the wrong type")
    stated = {attribute.name for attribute in proto.attribute}
    if missing := [name for name, rule in schema.attributes.items() if rule.required and name not in stated]:
        raise Refusal(f"attribute `{missing[0]}` is missing")
    if not schema.min_input <= len(proto.input) <= schema.max_input or not all(proto.input[:1]):
        raise Refusal(f"has the wrong number of inputs for opset {opset}")
    return schema


def _reads(proto: NodeProto) -> list[str]:
    """Branches read their surroundings without listing what they read."""
    graphs = [attribute.g for attribute in proto.attribute if attribute.type == AttributeProto.GRAPH]
    inner = [name for graph in graphs for node in graph.node for name in _reads(node)]
    return [*filter(None, proto.input), *inner, *(info.name for graph in graphs for info in graph.output)]


def _arguments(function: onnx.FunctionProto, inputs: Sequence[Layer | None]) -> Scope:
    return {name: given for name, given in zip(function.input, inputs, strict=False) if given}


def _asked_for(function: onnx.FunctionProto, proto: NodeProto) -> list[str]:
    return [inner if outer else "" for inner, outer in zip(function.output, proto.output, strict=False)]
