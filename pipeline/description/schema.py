"""The JSON schema of a model file, made from the parameters that the layer kinds declare.

Each `title` completes the sentence "… must be", which is how a wrong value is explained.
"""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from pipeline.description.diagnostics import as_text
from pipeline.description.expressions import EXPRESSION, PARAMETER_NAME
from pipeline.description.limits import MAX_LENGTH, MAX_WHOLE
from pipeline.description.model import DTYPES, FUSIONS, LAYOUTS
from pipeline.layers import KINDS
from pipeline.layers.kind import Kind
from pipeline.layers.parameters import (
    BATCH,
    COUNT,
    REQUIRED,
    Either,
    Flag,
    ListOf,
    Number,
    Parameter,
    ValueType,
    Whole,
    Word,
)

Schema = dict[str, Any]

BLOCK_NAME = r"^(?:[A-Z]|[^\x00-\x7f])"
_SCALAR = ["string", "number", "boolean"]  # `name: 0` is the text "0"


def alternatives(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} or {last}" if others else last


def explain(type_: ValueType, plural: bool = False) -> str:
    match type_:
        case Whole(minimum) | Number(minimum):
            noun = "whole number" if isinstance(type_, Whole) else "finite number"
            return (f"{noun}s" if plural else f"a {noun}") + ("" if minimum is None else f" from {minimum} up")
        case Flag():
            return "`true` or `false`"
        case Word(choices):
            return alternatives(f"`{choice}`" for choice in choices)
        case ListOf(item, lengths):
            count = alternatives(map(str, lengths)) + " " if lengths else ""
            return f"{'lists' if plural else 'a list'} of {count}{explain(item, plural=True)}"
        case Either(options):
            return ", or ".join(explain(option, plural) for option in options)


def _forms(type_: ValueType) -> list[Schema]:
    match type_:
        case Whole(minimum):
            return [{"type": "integer", "minimum": -MAX_WHOLE if minimum is None else minimum, "maximum": MAX_WHOLE}]
        case Number(minimum):
            return [{"type": "number"} | ({} if minimum is None else {"minimum": minimum})]
        case Flag():
            return [{"type": "boolean"}]
        case Word(choices):
            return [{"enum": list(choices)}]
        case ListOf(item, lengths):
            items = {"anyOf": [*_forms(item), _ref("expression")]}
            bounds = [(length, length) for length in lengths] or [(1, MAX_LENGTH)]
            return [{"type": "array", "minItems": low, "maxItems": high, "items": items} for low, high in bounds]
        case Either(options):
            return [form for option in options for form in _forms(option)]


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _value(type_: ValueType, description: str, default: Any = REQUIRED) -> Schema:
    forms = [*_forms(type_), _ref("expression"), *([{"type": "null"}] if default is None else [])]
    schema = {"title": explain(type_), "description": description, "anyOf": forms}
    return schema if default is REQUIRED else schema | {"default": default}


def _text(description: str, title: str = "a name") -> Schema:
    return {"title": title, "description": description, "type": _SCALAR, "minLength": 1}


def _section(description: str, properties: Schema, required: Sequence[str] = (), **more: Any) -> Schema:
    title = "a mapping" + "".join(f" with `{key}`" for key in required[:1])
    schema = {"title": title, "description": description, "type": "object", "properties": properties}
    return schema | {"additionalProperties": False} | ({"required": list(required)} if required else {}) | more


def _table(description: str, entry: Schema, **more: Any) -> Schema:
    title = "a mapping with at least one entry" if "minProperties" in more else "a mapping"
    return {"title": title, "description": description, "type": "object", "additionalProperties": entry} | more


def _or_parameter(schema: Schema, *types: str) -> Schema:
    return schema | {"type": [*types, "object", "string"], "pattern": r"^\$"}


def _parameter(parameter: Parameter) -> Schema:
    """Editors show the description alone, so it repeats the default."""
    ending = "" if parameter.default is None else " Required."
    if ending and not parameter.required:
        ending = f" Default: {as_text(parameter.default)}."
    return _value(parameter.type, parameter.help + ending, parameter.default)


def _kind(kind: Kind) -> Schema:
    properties = {parameter.name: _parameter(parameter) for parameter in kind.parameters}
    return _section(kind.summary, properties | _LAYER_REFS, title="a mapping of parameters", type=["object", "null"])


OPTIONS = {
    "layout": _value(Word(LAYOUTS), "How tensors are ordered in memory. It changes speed, never meaning.", "auto"),
    "dtype": _value(Word(DTYPES), "The type that tensors are stored in. Sums are kept in float32.", "f32"),
    "fuse": _or_parameter(
        _section(
            "Whether layers may be merged into one kernel; a mapping switches single fusions.",
            {name: _value(Flag(), f"Whether the `{name}` fusion is made.", True) for name in FUSIONS},
            title="`true`, `false` or a mapping of fusions",
            default=True,
        ),
        "boolean",
    ),
}
LAYER_KEYS = {
    "name": _text("Its name in this list. Left out: its position, from 0."),
    "from": _text("What it reads: an earlier layer, `previous`, `input` or an input.", "a name or a list of names")
    | {"type": [*_SCALAR, "array"], "items": _text("One input."), "minItems": 1, "default": "previous"},
    "if": _value(Either((Flag(), Number())), "When false or 0, it hands its first input on unchanged.", True),
    "weights": _text(
        "The path to read its tensors from, or a name for each of them. Left out: its own path.",
        "a name or a mapping of tensor names",
    )
    | {"type": [*_SCALAR, "object"], "additionalProperties": _text("A name relative to the enclosing block.")},
} | OPTIONS
REPEAT_KEYS = {
    "repeat": _value(Whole(0), "How many copies to make, each fed by the one before."),
    "first": _table("Parameters for the first copy alone.", {}),
    "start": _value(Whole(0), "The number of the first copy.", 0),
}
_LAYER_REFS = {key: _ref(key) for key in LAYER_KEYS}
_ARRAY_LAYOUT = _value(Word(("nchw", "nhwc")), "How the caller's 4-D array is ordered.", "nchw")
_PER_CHANNEL = Either((Number(), ListOf(Number(), (1, 3))))

_IMAGE = {
    "resize": _value(
        Either((COUNT, ListOf(COUNT, (2,)))),
        "The shorter side before the centre crop, or [h, w] to stretch to. Left out: just large enough to crop.",
        None,
    ),
    "filter": _value(Word(("bilinear", "bicubic")), "The filter that resizes.", "bilinear"),
    "mean": _value(_PER_CHANNEL, "Subtracted from the values, which run from 0 to 1.", 0),
    "std": _value(_PER_CHANNEL, "What the values are then divided by.", 1),
    "order": _value(Word(("rgb", "bgr", "gray")), "The channels, in order.", "rgb"),
}
INPUT = _section(
    "An array that the caller hands over.",
    {
        "shape": _value(ListOf(Either((COUNT, BATCH))), "The array's shape. The first entry may be `batch`."),
        "layout": _ARRAY_LAYOUT,
        "image": _or_parameter(_section("How a photo becomes this input.", _IMAGE)),
    },
    ["shape"],
)
OUTPUT = _section(
    "A layer's path, or a mapping that names it.",
    {
        "from": _text("The layer's path."),
        "layout": _ARRAY_LAYOUT,
        "labels": _text("A text file with a class name on each line, or the names.", "a file name or a list of names")
        | {"type": ["string", "array"], "items": _text("A class name.")},
    },
    ["from"],
    title="a layer's path or a mapping with `from`",
    type=[*_SCALAR, "object"],
)
WEIGHTS = _section(
    "A .safetensors or .npz file, a folder of .npy files, hf://owner/repo[/file], or `random`.",
    {
        "from": _text("Where the weights are, relative to this file.", "a path"),
        "ignore": _text("Globs for tensors that no layer needs to claim.", "a glob or a list of globs")
        | {"type": ["string", "array"], "items": _text("A glob.", "a glob")},
    },
    ["from"],
    title="a path, `random` or a mapping with `from`",
    type=["string", "object"],
    minLength=1,
)
FILE_OPTIONS = _section(
    "How the model is compiled. Options change speed, never meaning.",
    {key: _ref(key) for key in OPTIONS}
    | {"portable": _value(Flag(), "Whether vendor instructions are barred.", False)},
)
ARGUMENTS = {name: _kind(kind) for name, kind in KINDS.items()}
_BLOCK_USE = _section(
    "A block's parameters, by name.",
    _LAYER_REFS | REPEAT_KEYS,
    title="a mapping of parameters",
    type=["object", "null"],
    additionalProperties=True,
)
LAYER = {
    "title": "`kind` or `kind: {parameters}`",
    "type": ["string", "object"],
    "pattern": rf"^(?:{'|'.join(KINDS)})$|{BLOCK_NAME}|^\$",
    "examples": [name for name, kind in KINDS.items() if not any(each.required for each in kind.parameters)],
    "minProperties": 1,
    "maxProperties": 1,
    "properties": {name: _ref(f"kind.{name}") for name in KINDS},
    "patternProperties": {rf"{BLOCK_NAME}|^\$": _BLOCK_USE},
    "additionalProperties": False,
}
_LAYERS = {
    "title": "a list of at least one layer",
    "description": "The stack, in order.",
    "type": "array",
    "minItems": 1,
    "items": _ref("layer"),
}
_PARAMS = _table(
    "Values that may be used as `$name`. Each is a default; null means that it must be given.",
    {},
    propertyNames={"title": "letters, digits and `_`, with no digit first", "pattern": f"^{PARAMETER_NAME}$"},
)
_BLOCK = _section(
    "A reusable stack.",
    {"description": {"title": "text", "description": "What the block is.", "type": _SCALAR}}
    | {"params": _PARAMS, "layers": _LAYERS},
    ["layers"],
)
_NOT_DEFAULTS = {"title": "a parameter that layers can share", "not": {"enum": ["name", "from", "if", "weights"]}}

SCHEMA = _section(
    "A neural network for pipeline.",
    {
        "format": {"title": "1", "description": "The version of this format.", "const": 1},
        "name": _text("The model's name. Left out: the file's."),
        "description": {"title": "text", "description": "What the model is.", "type": _SCALAR},
        "params": _PARAMS,
        "inputs": _table("The model's inputs, by name.", INPUT, minProperties=1),
        "weights": WEIGHTS,
        "options": FILE_OPTIONS,
        "defaults": _section(
            "For each kind, parameters that its layers get unless they state their own.",
            {name: _ref(f"kind.{name}") | {"propertyNames": _NOT_DEFAULTS} for name in KINDS},
        ),
        "blocks": _table(
            "Reusable stacks, by name.",
            _BLOCK,
            propertyNames={"title": "a name that starts with a capital", "pattern": BLOCK_NAME},
        ),
        "layers": _LAYERS,
        "outputs": _table("The results, by name. Left out: `output`, the last layer.", OUTPUT, minProperties=1),
    },
    ["format", "inputs", "layers"],
    title="a mapping with `format`, `inputs` and `layers`",
)
SCHEMA["$defs"] = (
    {"expression": {"description": "A `$parameter`, or arithmetic.", "type": "string", "pattern": EXPRESSION}}
    | LAYER_KEYS
    | {"layer": LAYER}
    | {f"kind.{name}": schema for name, schema in ARGUMENTS.items()}
)


def resolved(schema: Schema) -> Schema:
    return SCHEMA["$defs"][schema["$ref"].removeprefix("#/$defs/")] if "$ref" in schema else schema


def published() -> str:
    """The text of `schemas/model.schema.json`. `$schema` is added last: it makes jsonschema drop custom keywords."""
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema"} | SCHEMA, indent=1) + "\n"
