"""Gives `$parameters` and expressions their values, and checks the results against the schema."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from pipeline.description import expressions
from pipeline.description.conformance import Checker
from pipeline.description.diagnostics import Echo, Fault, Report, Stop, quote
from pipeline.description.document import Items, Map, too_deep
from pipeline.description.limits import MAX_DEPTH, MAX_EVALUATIONS, size_of
from pipeline.description.model import FUSIONS, Options, Position
from pipeline.description.parsing import plain_scalar
from pipeline.description.schema import Schema
from pipeline.description.suggestions import did_you_mean
from pipeline.layers.kind import Shape, show
from pipeline.layers.parameters import Either, ListOf, Number, ValueType

UNKNOWN: Any = object()  # the value of a parameter whose problem is already reported

_EXPRESSION = re.compile(expressions.EXPRESSION)
_PARAMETER = re.compile(rf"\$({expressions.PARAMETER_NAME})")


@dataclass
class Context:
    """What all of one reading shares."""

    report: Report
    batch: int
    checker: Checker = field(default_factory=Checker)
    file_params: dict[str, Any] = field(default_factory=dict)
    evaluations: int = 0

    def spend(self, count: int, at: Position) -> None:
        self.evaluations += count
        if self.evaluations > MAX_EVALUATIONS:
            raise Stop("limit", f"the blocks expand to more than {MAX_EVALUATIONS:,} values", at)


@dataclass
class Environment:
    """The parameters that one list of layers sees."""

    context: Context
    params: dict[str, Any] = field(default_factory=dict)
    input_shape: Shape | None = None  # UNKNOWN after a problem; None where there is no input
    uses: tuple[Position, ...] = ()

    def lookup(self, name: str, at: Position) -> Any:
        shared = self.context.file_params
        if name in self.params:
            value = self.params[name]
        elif name == "channels" and self.uses and name in shared:
            message = "in a block, `$channels` could be the input's channel count or the file's parameter; rename that"
            raise Fault("expression", message, at)
        elif name in shared:
            value = shared[name]
        elif name == "channels" and self.input_shape is not None:
            if self.input_shape is not UNKNOWN and len(self.input_shape) < 2:
                raise Fault("expression", f"the input, {show(self.input_shape)}, has no `$channels`", at)
            value = UNKNOWN if self.input_shape is UNKNOWN else self.input_shape[1]
        else:
            known = (f"${each}" for names in (self.params, shared, ["channels"]) for each in names if each != name)
            raise Fault("expression", f"there is no parameter {quote('$' + name)}{did_you_mean('$' + name, known)}", at)
        if value is UNKNOWN:
            raise Echo
        return value

    def evaluate(self, value: Any, at: Position, text: bool = False, depth: int = 0) -> Any:
        """A value with nothing to work out is returned itself. Where `text` is expected, there is no arithmetic."""
        self.context.spend(size_of(value), at)
        if depth > MAX_DEPTH:
            raise too_deep(at)
        if isinstance(value, str):
            if parameter := _PARAMETER.fullmatch(value):
                found = self.lookup(parameter[1], at)
                self.context.spend(size_of(found) - 1, at)
                # Walking a list again charges its size, so that lists of lists of lists cannot grow unnoticed.
                return found if isinstance(found, str) else self.evaluate(found, at, True, depth)
            return self._compute(value, at) if not text and _EXPRESSION.search(value) else value
        if isinstance(value, Items):
            items = Items()
            for item, item_at in zip(value, value.at, strict=True):
                items.put(self.evaluate(item, item_at, text, depth + 1), item_at)
            return value if all(new is old for new, old in zip(items, value, strict=True)) else items
        if isinstance(value, Map):
            entries = Map()
            for key, entry in value.items():
                entries.put(key, self.evaluate(entry, value.at[key], text, depth + 1), value.at[key], value.key_at[key])
            return value if all(entries[key] is value[key] for key in value) else entries
        return value

    def _compute(self, expression: str, at: Position) -> Any:
        if not isinstance(number := plain_scalar(expression), str):
            return number
        try:
            self.context.spend(len(expressions.parse(expression)), at)
            return expressions.compute(expression, lambda name: self.lookup(name, at))
        except expressions.BadExpression as error:
            raise Fault("expression", f"cannot work out {quote(expression)}: {error}", at) from None

    def settle(self, holder: Map, key: str, schema: Schema, text: bool = False) -> Any:
        """The value under `key`. The schema has passed it as written; what it works out to must pass too."""
        written, at = holder[key], holder.at[key]
        value = self.evaluate(written, at, text)
        if value is not written and not self.context.checker.accepts(value, schema):
            self.require(value, schema, at, quote(key), f" (from {quote(written)})" if isinstance(written, str) else "")
        return value

    def require(self, value: Any, schema: Schema, at: Position, name: str, origin: str = "") -> None:
        flaws = list(self.context.checker.flaws(value, schema, at, name))
        for _, problem in flaws:
            cause, separator, hint = problem.message.partition("; ")
            self.context.report.add(replace(problem, message=cause + origin + separator + hint), self.uses)
        if flaws:
            raise Echo

    def attempt(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """The result of `work`, or UNKNOWN once its problem is reported."""
        try:
            return work(*arguments)
        except Fault as fault:
            self.context.report.add(fault.problem, self.uses)
        except Echo:
            pass
        return UNKNOWN


def canonical(value: Any, type_: ValueType, batch: int) -> Any:
    """A checked value as a kind takes it: plain ints and floats, tuples, and a number for `batch`."""
    if value is None or isinstance(value, str | bool):
        return batch if value == "batch" else value
    options = type_.options if isinstance(type_, Either) else (type_,)
    if isinstance(value, list):
        item = next(option.item for option in options if isinstance(option, ListOf))
        return tuple(canonical(each, item, batch) for each in value)
    return float(value) if Number in map(type, options) else int(value)


def with_options(options: Options, stated: dict[str, Any]) -> Options:
    changes = {key: value for key, value in stated.items() if key != "fuse"}
    if "fuse" in stated:
        switches = stated["fuse"] if isinstance(stated["fuse"], dict) else dict.fromkeys(FUSIONS, stated["fuse"])
        changes["fusions"] = frozenset(name for name in FUSIONS if switches.get(name, name in options.fusions))
    return replace(options, **changes) if changes else options
