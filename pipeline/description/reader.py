"""A file, a shipped model's name or a mapping → a checked `Model`, or every problem in it."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

from pipeline.description import ports, schema
from pipeline.description.building import Stack
from pipeline.description.conformance import Route, choices_hint
from pipeline.description.diagnostics import Fault, InvalidModel, Problem, Report, Stop, as_text, quote
from pipeline.description.document import Map, as_map, from_python
from pipeline.description.expansion import Expansion
from pipeline.description.locating import Source, locate
from pipeline.description.model import UNPLACED, Input, Model, Options, Output, Position, WeightsSource
from pipeline.description.outline import Outline
from pipeline.description.parsing import parse_file
from pipeline.description.scope import LOST, Entry, Scope, TensorNames, Value
from pipeline.description.suggestions import did_you_mean
from pipeline.description.unused import warn_of_dead_ends, warn_of_unused_blocks
from pipeline.description.values import UNKNOWN, Context, Environment, with_options
from pipeline.errors import UsageError

# If one of these is wrong as a whole, whatever else could be said of the layers would be an echo.
_FOUNDATIONS = {("params",), ("blocks",), ("defaults",), ("layers",)}


def read_model(source: Source, **arguments: Any) -> Model:
    """Takes the arguments of `examine`. Warnings are dropped, and errors raised."""
    model, problems = examine(source, **arguments)
    if model is None:
        raise InvalidModel(problems)
    return model


def check(source: Source, **arguments: Any) -> list[Problem]:
    """Takes the arguments of `examine`."""
    return examine(source, **arguments)[1]


def examine(
    source: Source,
    *,
    batch: int = 1,
    params: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    outputs: Sequence[str] | None = None,
) -> tuple[Model | None, list[Problem]]:
    """The model, unless there is an error, and the errors and warnings. A wrong argument is a `UsageError`."""
    if isinstance(batch, bool) or not isinstance(batch, Integral) or batch < 1:
        raise UsageError(f"batch must be a whole number from 1 up, not {batch!r}")
    report = Report()
    try:
        if isinstance(source, Mapping):
            path, (document, at) = Path("model"), (from_python(source, UNPLACED.file), UNPLACED)
        else:
            path = locate(source)
            document, at = parse_file(path, report)
        model = _Reading(document, at, path, Context(report, int(batch))).read(params or {}, options or {}, outputs)
    except Stop as stop:
        return None, [*report.problems, stop.problem]
    return model, report.problems


class _Reading:
    def __init__(self, document: Any, at: Position, path: Path, context: Context) -> None:
        self.document, self.at, self.path = as_map(document), at, path
        self.folder = path.absolute().parent
        self.context, self.report, self.environment = context, context.report, Environment(context)
        self.outline = Outline(self.document, self.report)
        self.flawed: set[Route] = set()  # a section, or an entry of one
        for route, problem in context.checker.flaws(document, schema.SCHEMA, at, "the file"):
            if route == ("format",) and problem.rule == "format" and isinstance(document["format"], int):
                raise Stop(problem.rule, problem.message, problem.position)  # another version has other rules
            self.report.add(problem)
            self.outline.mark_unsound(route)
            self.flawed.add(route[:2])
        self.outline.check_names()

    def read(self, params: Mapping[str, Any], options: Mapping[str, Any], wanted: Sequence[str] | None) -> Model | None:
        if self.flawed & _FOUNDATIONS or not self.outline.steps:
            return None
        self._read_params(params)
        merged = with_options(
            with_options(Options(), self._section("options", schema.FILE_OPTIONS) or {}), self._overrides(options)
        )
        inputs, table = self._read_inputs()
        first = next(iter(table.values())).value if table else LOST
        environment = Environment(self.context, input_shape=first.shape or UNKNOWN)
        scope = Scope(table, "", self.outline.steps, [first], environment, merged, TensorNames())
        stack = Stack(self._read_defaults())
        expansion = Expansion(self.outline, stack, self.context)
        if not table:
            return None
        expansion.run(scope)
        outputs, weights = self._read_outputs(scope), self._read_weights()
        name = as_text(self._section("name", schema.SCHEMA["properties"]["name"], text=True) or self.path.stem)
        if self.report.errors:
            return None
        warn_of_dead_ends(stack, self.document["inputs"].key_at, outputs, self.report)
        warn_of_unused_blocks(self.outline, expansion.chosen_blocks, self.report)
        aliases = {
            path: entry.value.source
            for path, entry in table.items()
            if entry.value.source != path and entry.value.shape
        }
        outputs = outputs if wanted is None else _select(outputs, wanted, scope, self.at)
        at = self.document.at.get("weights", self.at)
        layers, files = tuple(stack.layers), self.report.files
        return Model(name, inputs, layers, outputs, merged, stack.tensors, weights, aliases, at, files)

    def _is_sound(self, section: str, key: str | None = None) -> bool:
        if key is None:
            return not any(route[:1] == (section,) for route in self.flawed)
        return (section, key) not in self.flawed

    def _section(self, key: str, expected: schema.Schema, text: bool = False) -> Any:
        """Its value; None if it is left out or wrong."""
        if key not in self.document or not self._is_sound(key):
            return None
        value = self.environment.attempt(self.environment.settle, self.document, key, expected, text)
        return None if value is UNKNOWN else value

    def _read_params(self, overrides: Mapping[str, Any]) -> None:
        declared, values = as_map(self.document.get("params")), self.context.file_params
        given = _argument(overrides, "params")
        for name in given:
            if name not in declared:
                raise UsageError(f"the model has no parameter {quote(name)}{choices_hint(name, declared, declared)}")
        for name in declared:
            holder = declared if given.get(name) is None else given
            if holder[name] is None:
                message = f"the parameter {quote(name)} has no default; give it with `--set {name}=…` or `params`"
                self.report.add(Problem("missing-parameter", message, declared.key_at[name]))
                values[name] = UNKNOWN
            else:
                values[name] = self.environment.attempt(self.environment.evaluate, holder[name], declared.at[name])

    def _overrides(self, options: Mapping[str, Any]) -> dict[str, Any]:
        given = _argument({key: value for key, value in options.items() if value is not None}, "options")
        with_values = Environment(Context(Report(), 1, self.context.checker))
        with with_values.context.report.catching():
            given = with_values.evaluate(given, self.at)
            with_values.require(given, schema.FILE_OPTIONS, self.at, "`options`")
        if problems := with_values.context.report.problems:
            raise UsageError(problems[0].message)
        return given

    def _read_defaults(self) -> Map:
        stated, defaults = as_map(self.document.get("defaults")), Map()
        for kind, expected in schema.ARGUMENTS.items():
            if not self._is_sound("defaults", kind):
                defaults[kind] = UNKNOWN
            elif stated.get(kind):
                defaults[kind] = self.environment.attempt(self.environment.settle, stated, kind, expected)
        return defaults

    def _read_inputs(self) -> tuple[tuple[Input, ...], dict[str, Entry]]:
        stated = as_map(self.document.get("inputs"))
        inputs, table = [], {}
        for order, name in enumerate(stated):
            value = LOST
            if self._is_sound("inputs", name):
                with self.report.catching():
                    inputs.append(ports.read_input(stated, name, self.environment))
                    value = Value(name, ports.inner_shape(inputs[-1]))
            table[name] = Entry(value, stated.key_at[name], order)
        return tuple(inputs), table

    def _read_outputs(self, scope: Scope) -> tuple[Output, ...]:
        stated, outputs = as_map(self.document.get("outputs")), []
        if "outputs" not in self.document and self._is_sound("outputs"):
            with self.report.catching():
                outputs.append(ports.output_at("output", "previous", scope, self.outline.steps[-1].position))
        for name in stated:
            if self._is_sound("outputs", name):
                with self.report.catching():
                    outputs.append(ports.read_output(stated, name, scope, self.folder))
        return tuple(outputs)

    def _read_weights(self) -> WeightsSource | None:
        stated = self._section("weights", schema.WEIGHTS, text=True)
        if not isinstance(stated, dict):
            return stated and WeightsSource(stated, self.folder)
        ignore = stated.get("ignore", [])
        globs = tuple(map(as_text, ignore if isinstance(ignore, list) else [ignore]))
        return WeightsSource(as_text(stated["from"]), self.folder, globs)


def _argument(value: Any, name: str) -> Map:
    if not isinstance(value, Mapping):
        raise UsageError(f"{name} must be a mapping, not {type(value).__name__}")
    return from_python(value, name)


def _select(outputs: Sequence[Output], wanted: Sequence[str], scope: Scope, at: Position) -> tuple[Output, ...]:
    declared = {port.name: port for port in outputs}
    names = dict.fromkeys([wanted] if isinstance(wanted, str) else map(as_text, wanted))
    if not names:
        raise UsageError("outputs is empty; name at least one output or layer")
    for name in names:
        if name not in declared and name not in scope.table:
            hint = did_you_mean(name, [*declared, *scope.table]) or f"; the outputs are {', '.join(declared)}"
            raise UsageError(f"the model has no output or layer {quote(name)}{hint}")
    try:
        return tuple(declared.get(name) or ports.output_at(name, name, scope, at) for name in names)
    except Fault as fault:
        raise UsageError(fault.problem.message) from None
