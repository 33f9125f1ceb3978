"""One built-in layer: from its arguments and inputs to its parameters, its shape and its tensors."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from pipeline.description.diagnostics import Echo, Fault, Note, Problem, quote
from pipeline.description.document import Map
from pipeline.description.limits import MAX_DEPTH, MAX_WHOLE
from pipeline.description.model import Layer, Options, Position
from pipeline.description.outline import Step
from pipeline.description.schema import ARGUMENTS
from pipeline.description.scope import Scope, TensorNames, Value
from pipeline.description.suggestions import did_you_mean
from pipeline.description.values import UNKNOWN, Environment, canonical
from pipeline.layers import KINDS
from pipeline.layers.kind import Kind, Misfit, Params, Shape, TensorSpec, show


class Call(NamedTuple):
    """A step, with the keys that all layers and blocks share worked out."""

    step: Step
    name: str
    inputs: Sequence[Value]
    input_names: Sequence[str]  # as the user wrote them
    options: Options


def require_bounded(shape: Shape, at: Position) -> None:
    if len(shape) > MAX_DEPTH or math.prod(shape) >= MAX_WHOLE:
        raise Fault("limit", f"the shape {quote(list(shape))} has more than {MAX_DEPTH} axes or 2⁶³ cells", at)


class Stack:
    """The layers made so far, and the tensors that they claim."""

    def __init__(self, defaults: Map) -> None:
        self.defaults = defaults  # kind → values that are already worked out, or UNKNOWN
        self.layers: list[Layer] = []
        self.tensors: dict[str, TensorSpec] = {}
        self.parts: dict[str, str] = {}  # the path of each part of a split → the split's
        self.switched_off: set[str] = set()
        self._claimed_at: dict[str, Position] = {}

    def pass_on(self, call: Call, scope: Scope) -> Value:
        """A layer or block that is switched off."""
        self.switched_off.add(scope.prefix + call.name)
        return self._append("identity", call.name, {}, call._replace(inputs=call.inputs[:1]), scope, {})

    def add(self, call: Call, scope: Scope, names: TensorNames) -> Value:
        kind, environment = KINDS[call.step.kind], scope.environment
        stated = environment.attempt(self._parameters, kind, call.step, environment)
        _check_arity(kind, call)
        value = UNKNOWN if stated is UNKNOWN else environment.attempt(self._fit, kind, stated, call, scope, names)
        if value is not UNKNOWN:
            return value
        if type(kind).shape is Kind.shape and kind.name != "split":
            return call.inputs[0]  # whatever is wrong, this kind keeps the shape, so the check can go on
        raise Echo

    def _fit(self, kind: Kind, stated: Params, call: Call, scope: Scope, names: TensorNames) -> Value:
        step = call.step
        shapes = _known_shapes(call)
        try:
            params = kind.resolve(stated, shapes)
            if kind.name == "split":
                return self._split(params, call, scope)
            specs = kind.tensors(params, shapes)
            return self._append(kind.name, call.name, params, call, scope, self._claim(specs, names, step, scope))
        except Misfit as misfit:
            message = re.sub(r"\{(\d+)\}", lambda match: call.input_names[int(match[1])], misfit.message)
            at = step.arguments.at.get(misfit.parameter or "", step.position)
            if misfit.rule != "method":
                raise Fault(misfit.rule, f"{kind.name}: {message}", at) from None
            scope.environment.context.report.add(
                Problem("method", f"{kind.name}: {message}", at), scope.environment.uses
            )
            return self._fit(kind, {**stated, "method": "auto"}, call, scope, names)

    def _parameters(self, kind: Kind, step: Step, environment: Environment) -> dict[str, Any]:
        defaults, schemas = self.defaults.get(kind.name, {}), ARGUMENTS[kind.name]["properties"]
        has_stray_key = not step.flawed <= schemas.keys()  # it may stand for any parameter that is missing
        values = {}
        for parameter in kind.parameters:
            name = parameter.name
            if name in step.flawed or (has_stray_key and name not in step.arguments):
                values[name] = UNKNOWN
            elif name in step.arguments:
                values[name] = environment.attempt(environment.settle, step.arguments, name, schemas[name])
            elif defaults is UNKNOWN or name in defaults:
                values[name] = UNKNOWN if defaults is UNKNOWN else defaults[name]
            elif parameter.required:
                message = f"{kind.name} needs `{name}`. {parameter.help}"
                environment.context.report.add(Problem("missing-parameter", message, step.position), environment.uses)
                values[name] = UNKNOWN
            else:
                values[name] = parameter.default
        if has_stray_key or UNKNOWN in values.values():
            raise Echo
        return {
            each.name: canonical(values[each.name], each.type, environment.context.batch) for each in kind.parameters
        }

    def _append(self, kind: str, name: str, params: Params, call: Call, scope: Scope, tensors: dict[str, str]) -> Value:
        path, at = scope.prefix + name, call.step.position
        shape = KINDS[kind].shape(params, _known_shapes(call))
        require_bounded(shape, at)
        inputs = tuple(value.source for value in call.inputs)
        self.layers.append(Layer(path, kind, params, inputs, shape, tensors, call.options, at, scope.environment.uses))
        return Value(path, shape)

    def _split(self, params: Params, call: Call, scope: Scope) -> Value:
        path = scope.prefix + call.name
        for index, part in enumerate(params["parts"]):
            value = self._append("slice", f"{call.name}.{index}", part, call, scope, {})
            scope.define(f"{call.name}.{index}", value, call.step.position)
            self.parts[value.source] = path
        return Value(path, None, is_split=True)

    def _claim(self, specs: dict[str, TensorSpec], names: TensorNames, step: Step, scope: Scope) -> dict[str, str]:
        at, report, uses = (
            step.arguments.at.get("weights", step.position),
            scope.environment.context.report,
            scope.environment.uses,
        )
        # `weight` and `bias` may be named even where a parameter such as `bias: $flag` takes them away.
        for role in names.renames.keys() - specs.keys() - ({"weight", "bias"} if specs else set()):
            hint = did_you_mean(role, specs) or f"; it has {', '.join(map(quote, specs)) or 'none'}"
            report.add(Problem("reference", f"{step.kind} has no tensor {quote(role)}{hint}", at), uses)
        claimed = {role: names.full(role) for role in specs}
        for role, name in claimed.items():
            shared = self.tensors.setdefault(name, specs[role])
            note = Note(self._claimed_at.setdefault(name, step.position), "the other layer")
            if shared.shape != specs[role].shape:
                message = f"{step.kind} needs {quote(name)} to be {show(specs[role].shape)}, but shares it with a layer"
                report.add(Problem("tensor-shape", f"{message} that needs {show(shared.shape)}", at, (note,)), uses)
                break
        return claimed


def _known_shapes(call: Call) -> list[Shape]:
    shapes = [value.shape for value in call.inputs if value.shape]
    if len(shapes) < len(call.inputs):
        raise Echo
    return shapes


def _check_arity(kind: Kind, call: Call) -> None:
    (least, most), count = kind.arity, len(call.inputs)
    if least <= count <= (count if most is None else most):
        return
    wanted = {0: "no input", 1: "one input"}.get(
        most or 0, f"{most} inputs" if least == most else f"{least} or {most} inputs"
    )
    hint = "; name them, as in `from: [input, previous]`" if count < least else ""
    at = call.step.arguments.at.get("from", call.step.position)
    raise Fault("inputs", f"{kind.name} takes {wanted}, but is given {count}{hint}", at)
