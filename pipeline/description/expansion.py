"""Walks the lists of layers in order, opening every block, until only built-in layers are left.

A step with a problem yields a value with no shape. Later steps are still checked for all that needs no shape.
"""

from dataclasses import replace
from typing import Any

from pipeline.description.building import Call, Stack
from pipeline.description.conformance import choices_hint, unknown_kind
from pipeline.description.diagnostics import Echo, Fault, Problem, as_text, quote
from pipeline.description.document import Items, Map
from pipeline.description.limits import MAX_DEPTH, MAX_LAYERS
from pipeline.description.model import Position
from pipeline.description.outline import Block, Outline, Step, blocks_too_deep, read_step, too_many_layers
from pipeline.description.schema import LAYER, LAYER_KEYS, OPTIONS, REPEAT_KEYS
from pipeline.description.scope import LOST, Scope, TensorNames, Value
from pipeline.description.values import UNKNOWN, Context, Environment, with_options
from pipeline.layers import KINDS


class Expansion:
    def __init__(self, outline: Outline, stack: Stack, context: Context) -> None:
        self.outline, self.stack, self.context = outline, stack, context
        self.chosen_blocks: set[str] = set()  # those that a `$parameter` named
        self._count = 0

    def run(self, scope: Scope) -> Value:
        for step in scope.steps:
            self.context.spend(1 + len(step.arguments), step.position)
            count, layers = self._count, len(self.stack.layers)
            scope.previous = self._step(step, scope)
            self._count = max(self._count, count + max(1, len(self.stack.layers) - layers))
            if self._count > MAX_LAYERS:
                raise too_many_layers(step.position)
        return scope.previous

    def _step(self, step: Step, scope: Scope) -> Value:
        attempt = scope.environment.attempt
        is_lost = not step.sound or (step.flawed and step.kind not in KINDS)
        for key in step.arguments if is_lost else step.flawed:  # any of these may have been meant as the name
            if key != "from" and isinstance(value := step.arguments.get(key), str | int | float):
                scope.doubtful.add(as_text(value))
        if is_lost:
            scope.doubtful.add(str(step.index))
            scope.unread.clear()
            return LOST
        if step.kind.startswith("$"):
            chosen = attempt(self._choose_kind, step, scope.environment)
            return self._step(replace(step, sound=False) if chosen is UNKNOWN else chosen, scope)
        name = attempt(_shared_key, step, "name", scope, step.index)
        name = str(step.index) if name is UNKNOWN else as_text(name)
        at = step.arguments.at.get("name", step.position)
        is_pattern = "{}" in name and step.kind in self.outline.blocks
        if scope.is_taken(name) and not is_pattern:
            # An aliased layer has its `name` on the anchor's line, which is where the first use points too.
            attempt(scope.define, name, LOST, step.position if scope.table[scope.prefix + name].position == at else at)
            return LOST
        value = attempt(self._apply, step, name, scope)
        if value is UNKNOWN:
            value = LOST
            scope.unread.clear()
        if not is_pattern:
            attempt(scope.define, name, value, at)
        return value

    def _choose_kind(self, step: Step, environment: Environment) -> Step:
        """`- $activation`: the parameter holds a kind, a block's name, or a whole `kind: {parameters}`."""
        entry = environment.evaluate(step.kind, step.position)
        environment.require(entry, LAYER, step.position, "", f" (from {quote(step.kind)})")
        chosen = read_step(entry, step.position, step.index)
        if chosen.kind not in KINDS and chosen.kind not in self.outline.blocks:
            problem = unknown_kind(chosen.kind, self.outline.blocks, step.position)
            raise Fault(problem.rule, problem.message, problem.position)
        whole = Map()
        whole.put(chosen.kind, chosen.arguments.overlaid(step.arguments), step.position)
        environment.require(whole, LAYER, step.position, "")
        self.chosen_blocks.add(chosen.kind)
        return read_step(whole, step.position, step.index)

    def _apply(self, step: Step, name: str, scope: Scope) -> Value:
        enabled = _shared_key(step, "if", scope, True)
        inputs, written = _inputs(step, scope, bool(enabled))
        defaults = self.stack.defaults.get(step.kind, {})
        stated = {key: defaults[key] for key in OPTIONS if defaults is not UNKNOWN and key in defaults}
        stated |= {key: _shared_key(step, key, scope, None) for key in OPTIONS if step.states(key)}
        call = Call(step, name, inputs, written, with_options(scope.options, stated))
        if step.kind not in KINDS:
            self._check_arguments(step, scope)
        if not enabled:
            return self._skip(call, scope)
        weights = _shared_key(step, "weights", scope, None)
        if step.kind in KINDS:
            return self.stack.add(call, scope, _tensor_names(name, weights, scope))
        return self._use_block(call, scope, weights)

    def _skip(self, call: Call, scope: Scope) -> Value:
        return call.inputs[0] if "{}" in call.name else self.stack.pass_on(call, scope)

    def _check_arguments(self, step: Step, scope: Scope) -> None:
        block, spelt_right = self.outline.blocks[step.kind], True
        for stated, shared in ((step.arguments, LAYER_KEYS | REPEAT_KEYS), (step.arguments.get("first", {}), {})):
            for name in stated:
                if block.sound and name not in block.params and name not in shared:
                    hint = choices_hint(name, [*block.params, *shared], block.params)
                    message = f"{quote(step.kind)} has no parameter {quote(name)}{hint}"
                    self._complain("unknown-parameter", message, stated.key_at[name], scope)
                    spelt_right = False
        if not (block.sound and spelt_right):
            raise Echo

    def _use_block(self, call: Call, scope: Scope, weights: Any) -> Value:
        step, environment = call.step, scope.environment
        block, arguments = self.outline.blocks[step.kind], step.arguments
        given = _arguments(block, arguments, environment)
        if "repeat" not in arguments and "{}" not in call.name:
            for key in ("first", "start"):
                if key in arguments:
                    raise Fault("missing-parameter", f"`{key}` needs `repeat`", arguments.key_at[key])
            names = _tensor_names(call.name, weights, scope)
            return self._check_renames(self._open(call, scope, given, names), names, step)
        count, start = (
            int(environment.settle(arguments, key, REPEAT_KEYS[key])) if key in arguments else default
            for key, default in (("repeat", 1), ("start", 0))
        )
        if self._count + count * max(1, self.outline.least_layers[step.kind]) > MAX_LAYERS:
            raise too_many_layers(step.position)
        if count == 0:
            return self._skip(call, scope)
        first = _arguments(block, arguments.get("first", Map()), environment)
        group = _tensor_names(call.name, weights, scope)
        value = call.inputs[0]
        for number in map(str, range(start, start + count)):
            if "{}" in call.name:
                name = call.name.replace("{}", number)
                names = _tensor_names(name, _numbered(weights, number), scope)
            else:
                name, names = f"{call.name}.{number}", TensorNames(group, number)
            if scope.is_taken(name):
                scope.define(name, LOST, step.position)
            value = self._open(call._replace(name=name, inputs=[value, *call.inputs[1:]]), scope, given | first, names)
            scope.define(name, value, step.position)
            first = {}
        return value if "{}" in call.name else self._check_renames(value, group, step)

    def _open(self, call: Call, outer: Scope, given: dict[str, Any], names: TensorNames) -> Value:
        step, block = call.step, self.outline.blocks[call.step.kind]
        if len(outer.environment.uses) == MAX_DEPTH:
            raise blocks_too_deep(step.position)
        self.context.spend(len(block.params) + len(call.inputs), step.position)
        uses = (step.position, *outer.environment.uses)
        environment = Environment(self.context, dict(given), call.inputs[0].shape or UNKNOWN, uses)
        for name, default in block.params.items():
            if given.get(name) is None and default is None:
                self._complain("missing-parameter", f"{step.kind} needs {quote(name)}", step.position, outer)
                environment.params[name] = UNKNOWN
            elif given.get(name) is None:
                environment.params.pop(name, None)
                environment.params[name] = environment.attempt(environment.evaluate, default, block.params.at[name])
        scope = Scope(outer.table, outer.prefix + call.name, block.steps, call.inputs, environment, call.options, names)
        value = self.run(scope)
        if scope.unread and len(call.inputs) > 1:
            index = min(scope.unread)
            message = f"{step.kind} is given {call.input_names[index]}, but never reads it as `input.{index}`"
            self._complain("inputs", message, step.arguments.at["from"], outer)
        return value

    def _check_renames(self, value: Value, names: TensorNames, step: Step) -> Value:
        if value.shape and (unknown := sorted(names.renames.keys() - names.asked)):
            hint = choices_hint(unknown[0], names.asked, sorted(names.asked))
            raise Fault(
                "reference", f"{step.kind} has no tensor {quote(unknown[0])}{hint}", step.arguments.at["weights"]
            )
        return value

    def _complain(self, rule: str, message: str, at: Position, scope: Scope) -> None:
        self.context.report.add(Problem(rule, message, at), scope.environment.uses)


def _shared_key(step: Step, key: str, scope: Scope, default: Any) -> Any:
    if not step.states(key):
        return default
    return scope.environment.settle(step.arguments, key, LAYER_KEYS[key], text=key in ("name", "from", "weights"))


def _inputs(step: Step, scope: Scope, enabled: bool) -> tuple[list[Value], list[str]]:
    """The values that a step reads, and what messages call them."""
    if "from" not in step.arguments:
        if enabled and step.kind in KINDS and KINDS[step.kind].arity[1] == 0:
            return [], []
        return [scope.find("previous", step.position)], ["its input"]
    stated = _shared_key(step, "from", scope, None)
    places = zip(stated, stated.at, strict=True) if isinstance(stated, Items) else [(stated, step.arguments.at["from"])]
    values: list[Value] = []
    names = []
    for name, at in places:
        names.append(as_text(name))
        if values and not enabled:  # it may name a layer inside a block that is off too
            scope.mark_read(names[-1])
        elif (value := scope.environment.attempt(scope.find, names[-1], at)) is UNKNOWN:
            values.append(LOST)
            scope.unread.clear()
        else:
            values.append(value)
    return values, names


def _arguments(block: Block, stated: Map, environment: Environment) -> dict[str, Any]:
    return {
        name: environment.attempt(environment.evaluate, value, stated.at[name])
        for name, value in stated.items()
        if name in block.params
    }


def _tensor_names(name: str, weights: Any, scope: Scope) -> TensorNames:
    if isinstance(weights, dict):
        names = TensorNames(scope.tensor_names, name, {role: as_text(stored) for role, stored in weights.items()})
    else:
        prefix = name if weights is None else as_text(weights)
        names = (weights is not None and scope.siblings.get(prefix)) or TensorNames(scope.tensor_names, prefix)
    scope.siblings[name] = names
    return names


def _numbered(weights: Any, number: str) -> Any:
    if isinstance(weights, dict):
        return {role: as_text(stored).replace("{}", number) for role, stored in weights.items()}
    return weights.replace("{}", number) if isinstance(weights, str) else weights
