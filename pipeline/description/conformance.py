"""Checks values against the schema with jsonschema, and says what is wrong in the user's words."""

import math
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from jsonschema import Draft202012Validator, ValidationError, validators

from pipeline.description.diagnostics import Problem, as_text, quote
from pipeline.description.document import Map, as_map
from pipeline.description.limits import MAX_LENGTH, MAX_WHOLE
from pipeline.description.model import Position
from pipeline.description.schema import ARGUMENTS, LAYER, LAYER_KEYS, REPEAT_KEYS, SCHEMA, Schema, resolved
from pipeline.description.suggestions import did_you_mean, nearest
from pipeline.layers import KINDS

Route = tuple[str | int, ...]  # the keys and indexes that lead to a value

_AFTER_COMMA = re.compile(r"[0-9]+\)?")  # what YAML makes a key of in `{kernel: (3, 3)}` and `{slope: 0,1}`
_INFERRED = ("in", "in_channels", "in_features", "num_features", "num_channels", "normalized_shape")
_PARAMETER_HINTS = dict.fromkeys(_INFERRED, "; input sizes are worked out from the layer before, so leave it out")
_PARAMETER_HINTS |= dict.fromkeys(REPEAT_KEYS, "; only blocks repeat, so put the layer in one")
_PARAMETER_HINTS["activation"] = "; write the activation as the next layer"


class Flaw(NamedTuple):
    route: Route  # of the value that is wrong, missing or misspelt
    problem: Problem


def _is_number(_: Any, value: Any) -> bool:
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, int) and not isinstance(value, bool)


class Checker:
    """The stock validator with two shortcuts: a value that has passed is not tried again, and `$ref` is a lookup."""

    def __init__(self) -> None:
        self._passed: set[tuple[int, str]] = set()
        types = Draft202012Validator.TYPE_CHECKER.redefine("number", _is_number)
        keywords = {"properties": self._properties, "items": self._items, "$ref": self._reference}
        self._validator = validators.extend(Draft202012Validator, keywords, type_checker=types)({})

    def _reference(self, validator: Any, _: str, value: Any, schema: Schema) -> Iterator[ValidationError]:
        return validator.descend(value, resolved(schema))

    def _properties(self, validator: Any, properties: Schema, value: Any, _: Schema) -> Iterator[ValidationError]:
        if isinstance(value, dict):
            for key, entry in value.items():
                if key in properties:
                    yield from self._errors(entry, properties[key], key)

    def _items(self, validator: Any, items: Schema, value: Any, schema: Schema) -> Iterator[ValidationError]:
        if isinstance(value, list) and len(value) <= schema.get("maxItems", math.inf):  # else it fails for its length
            for index, item in enumerate(value):
                yield from self._errors(item, items, index)

    def _errors(self, value: Any, schema: Schema, key: str | int | None = None) -> list[ValidationError]:
        seen = (id(schema), repr(value))
        if seen in self._passed:
            return []
        errors = list(self._validator.descend(value, schema, path=key))
        if not errors:
            self._passed.add(seen)
        return errors

    def accepts(self, value: Any, schema: Schema) -> bool:
        return not self._errors(value, schema)

    def flaws(self, value: Any, schema: Schema, at: Position, name: str) -> Iterator[Flaw]:
        """`name` is what messages call the value itself."""
        for error in self._errors(value, schema):
            place = _Place(value, at, at, name)
            for step in error.absolute_path:
                place = place.enter(step)
            blocks = as_map(as_map(value).get("blocks") if schema is SCHEMA else None)
            for route, problem in _explain(error, place, blocks):
                yield Flaw((*error.absolute_path, *route), problem)


class _Place(NamedTuple):
    value: Any
    at: Position
    key_at: Position
    name: str

    def enter(self, step: str | int) -> "_Place":
        at = self.value.at[step]
        if isinstance(step, int):
            return _Place(self.value[step], at, at, f"an entry of {self.name}")
        return _Place(self.value[step], at, self.value.key_at[step], quote(step))


def _explain(error: ValidationError, place: _Place, blocks: Map) -> Iterator[tuple[Route, Problem]]:
    schema: Any = error.schema
    value = place.value
    if schema is LAYER:
        yield (), _explain_layer(place, blocks)
    elif error.validator == "additionalProperties":
        for before, key in pairwise(["", *value]):
            if before and _AFTER_COMMA.fullmatch(key) and value[key] is None:
                message = f"a comma cuts {quote(before)} short; a decimal takes a point, and a list square brackets"
                yield (before,), Problem("value", message, value.at[before])
            elif key not in schema["properties"]:
                yield (nearest(key, schema["properties"]) or key,), _unknown_key(key, schema, place)
    elif error.validator == "required":
        meant = {nearest(key, schema["properties"]) for key in value if key not in schema["properties"]}
        for key in schema["required"]:
            if key == "format" and key not in {*value, *meant}:
                yield (), Problem("format", "the file needs `format: 1`", place.at)
            elif key not in {*value, *meant}:
                yield (key,), Problem("missing-key", f"{place.name} needs `{key}`", place.key_at)
    elif "propertyNames" in error.schema_path and isinstance(key := error.instance, str) and isinstance(value, Map):
        yield (key,), Problem("name", f"{quote(key)} must be {schema['title']}", value.key_at[key])
    else:
        rule = "format" if schema is SCHEMA["properties"]["format"] else "value"
        yield (), Problem(rule, f"{place.name} must be {schema['title']}, {_contrast(value, schema)}", place.at)


def _explain_layer(place: _Place, blocks: Map) -> Problem:
    value = place.value
    if isinstance(value, Map) and len(value) > 1:
        first, second, *_ = value
        fix = f"indent {quote(second)} further if it is a parameter, or give it a `-` if it is a layer"
        return Problem("layer-form", f"a layer has one kind, here {quote(first)}; {fix}", value.key_at[second])
    if not value or not isinstance(value, str | dict):
        return Problem("layer-form", f"a layer is {LAYER['title']}, not {quote(value)}", place.at)
    kind = value if isinstance(value, str) else next(iter(value))
    if kind in blocks:  # the block's name is reported where it is defined
        return Problem("name", f"{quote(kind)} must be a name that starts with a capital", blocks.key_at[kind])
    return unknown_kind(kind, blocks, place.at)


def unknown_kind(kind: str, blocks: Iterable[str], at: Position) -> Problem:
    hint = _spacing_hint(kind) or did_you_mean(kind, [*KINDS, *blocks])
    return Problem("unknown-kind", f"there is no layer kind or block {quote(kind)}{hint}", at)


def _unknown_key(key: str, schema: Schema, place: _Place) -> Problem:
    at, known = place.value.key_at[key], schema["properties"]
    if schema is SCHEMA["properties"]["defaults"]:
        return unknown_kind(key, (), at)
    if any(schema is arguments for arguments in ARGUMENTS.values()):
        hint = None if key == "start" and "begin" in known else _PARAMETER_HINTS.get(key)
        own = [name for name in known if name not in LAYER_KEYS]
        return Problem(
            "unknown-parameter",
            f"{place.name} has no parameter {quote(key)}{hint or choices_hint(key, known, own)}",
            at,
        )
    return Problem("unknown-key", f"{place.name} has no key {quote(key)}{choices_hint(key, known, known)}", at)


def choices_hint(word: str, known: Iterable[str], listed: Iterable[str]) -> str:
    names = ", ".join(map(quote, list(listed)[:20]))
    return _spacing_hint(word) or did_you_mean(word, known) or f"; it takes {names or 'none of its own'}"


def _spacing_hint(word: str) -> str:
    if re.search("[\xa0\u3000]", word):
        return "; it holds a no-break or wide space, where YAML needs ordinary spaces"
    return "; write it as `key: value`, with a colon and a space" if re.match(r"\w+ ?[:=]", word) else ""


def _contrast(value: Any, schema: Schema) -> str:
    """The wrong value, and the likely cause."""
    forms = schema.get("anyOf", [schema])
    words = [word for form in forms for word in form.get("enum", ())]
    if "`true`" in schema["title"]:
        words += ["true", "false"]
    if isinstance(value, list) and len(value) > MAX_LENGTH:
        return f"but it has more than {MAX_LENGTH:,} entries"
    if _is_number(None, value) and abs(value) > MAX_WHOLE:
        return f"but {quote(value)} is too large"
    if value is None:
        return "but it is empty"
    if isinstance(value, str) and (value in words or value == schema["title"]):
        return f"not the text {quote(value)}; leave out the quotes"
    hint = did_you_mean(as_text(value), words) if isinstance(value, str | int) else ""
    if isinstance(value, str) and "number" in schema["title"] and not hint:
        if re.fullmatch(r"[-+]?[0-9]*,[0-9]+", value):
            hint = "; a decimal takes a point, and a list takes brackets"
        elif re.match(r"[\d\s(*+/-]*[^\W\d]", value):
            hint = "; a parameter is written with a `$`"
    return f"not {quote(value)}{hint}"
