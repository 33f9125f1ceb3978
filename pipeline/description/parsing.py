"""YAML text → a document. It is built from the parser's events, so limits apply before anything large exists."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from pipeline.description.diagnostics import Note, Problem, Report, Stop, quote
from pipeline.description.document import Items, Map, too_deep, too_many_values
from pipeline.description.limits import MAX_BYTES, MAX_DEPTH, MAX_LENGTH, MAX_VALUES, size_of
from pipeline.description.model import Position

_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_BLANK_START = re.compile(r"(?m)^[ \t]++(?=[#\r\n]|\Z)")  # YAML allows tabs on an empty line, but libyaml does not
_ODD_SPACE = re.compile(r"(?:[ -]*+|[^#'\"]*?[:,])[\xa0\u3000]")
_WORDS = {"": None, "~": None} | {
    spell(word): value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spell in (str.lower, str.title, str.upper)
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}|0x[0-9a-fA-F]{1,30}|0o[0-7]{1,30}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_CORE = "tag:yaml.org,2002:"
_TEXT_TAGS = ("!", _CORE + "str")
_TAGS = {None, *_TEXT_TAGS, *(_CORE + name for name in ("int", "float", "bool", "null", "seq", "map", "merge"))}
_SYNTAX_CAUSES = (
    (re.compile(r"^ *\t|^ *-\t"), "the line is indented with a tab; YAML needs spaces"),
    (re.compile("^ *```"), "the line is a Markdown code fence; remove it"),
    (re.compile(r"^(<{7}|={7}|>{7})"), "the line is a merge conflict marker"),
    (re.compile(r"[\w.]\{\}"), "a name that holds `{}` needs quotes around it"),
)


class _Integer(int):
    written: str


class _Float(float):
    written: str


@lru_cache(maxsize=4096)
def plain_scalar(text: str) -> Any:
    """What unquoted text means in YAML 1.2. A number keeps its spelling, in case it is used as a name."""
    number: _Integer | _Float
    if _INTEGER.fullmatch(text):
        number = _Integer(text, 0 if text[1:2] in ("x", "o") else 10)
    elif _FLOAT.fullmatch(text):
        number = _Float(text)
    elif _NOT_FINITE.fullmatch(text):
        number = _Float(text.replace(".", ""))
    else:
        return _WORDS.get(text, text)
    number.written = text
    return number


def parse_file(path: Path, report: Report) -> tuple[Any, Position]:
    """The document, and where it starts."""
    name = str(path)
    try:
        with path.open("rb") as file:
            data = report.files[path] = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Stop("file", f"cannot read the file: {error.strerror}", Position(name, 1, 1)) from None
    if len(data) > MAX_BYTES:
        raise Stop("limit", f"the file is larger than {MAX_BYTES // 2**20} MiB", Position(name, 1, 1))
    try:
        text = decode(data)
    except UnicodeDecodeError as error:
        position = _end_of(name, error.object[: error.start].decode(error.encoding, "replace"))
        raise Stop("encoding", "the file is not UTF-8 or UTF-16 text; save it as UTF-8", position) from None
    if control := yaml.reader.Reader.NON_PRINTABLE.search(text):
        message = f"the control character U+{ord(control[0]):04X} cannot be in a YAML file"
        raise Stop("encoding", message, _end_of(name, text[: control.start()]))
    return _Builder(name, text, report).build()


def decode(data: bytes) -> str:
    """JSON and YAML tell UTF-8, UTF-16 and UTF-32 apart in the same way."""
    return data.decode(json.detect_encoding(data))


def _end_of(name: str, text: str) -> Position:
    lines = _LINE_BREAK.split(text)
    return Position(name, len(lines), len(lines[-1]) + 1, lines)


@dataclass
class _Anchor:
    value: Any
    size: int
    height: int


class _Builder:
    def __init__(self, name: str, text: str, report: Report) -> None:
        self.name, self.lines, self.report = name, _LINE_BREAK.split(text), report
        text = _BLANK_START.sub(lambda blanks: " " * len(blanks[0]), text)
        self.next_event: Callable[[], Any] = yaml.CSafeLoader(text).get_event
        self.anchors: dict[str, _Anchor | None] = {}  # None while the anchored value is being read
        self.count = 0
        self.deepest = 0

    def build(self) -> tuple[Any, Position]:
        documents: list[tuple[Any, Position]] = []
        try:
            while event := self.next_event():
                if not isinstance(event, yaml.DocumentStartEvent):
                    continue
                first = self.next_event()
                if isinstance(first, yaml.ScalarEvent) and not first.value:
                    continue
                if documents:
                    message = "a second YAML document starts here; a file holds one model"
                    raise Stop("syntax", message, self.position(event.start_mark))
                at = self.position(first.start_mark)
                documents.append((self.value(first, at, 1), at))
        except yaml.MarkedYAMLError as error:
            raise self.syntax_error(error) from None
        if not documents:
            raise Stop("syntax", "the file is empty", Position(self.name, 1, 1))
        return documents[0]

    def position(self, mark: Any) -> Position:
        return Position(self.name, mark.line + 1, mark.column + 1, self.lines)

    def syntax_error(self, error: yaml.MarkedYAMLError) -> Stop:
        at, problem = self.position(error.problem_mark), str(error.problem)
        opened = self.position(error.context_mark or error.problem_mark)
        if "nesting depth" in problem:  # libyaml reads ahead, and so can reach its own limit first
            return too_deep(at)
        if "expected ':'" in problem:
            at = opened
        # With such a space a key is plain text that runs on, so the parser may fail only on a later line.
        for number, line in enumerate(self.lines[: at.line], 1):
            if space := _ODD_SPACE.match(line):
                message = "this is a no-break or wide space; YAML needs ordinary spaces"
                return Stop("syntax", message, Position(self.name, number, space.end(), self.lines))
        for pattern, cause in _SYNTAX_CAUSES:
            if pattern.search("".join(self.lines[at.line - 1 : at.line])):
                return Stop("syntax", cause, at)
        if closer := re.search(r"expected ',' or '(.)'", problem):
            where = "" if at.line == opened.line else f" before line {at.line}"
            return Stop("syntax", f"a `,` or the closing `{closer[1]}` is missing{where}", opened if where else at)
        if "quoted scalar" in str(error.context) and "unexpected" in problem:
            return Stop("syntax", "this quote is never closed", opened)
        if "expected ':'" in problem:
            return Stop("syntax", "this key needs a `:` and a space after it", at)
        if "block" in str(error.context) or "not allowed in this context" in problem:
            return Stop("syntax", f"{problem}; check the indentation and the colons up to here", at)
        return Stop("syntax", f"{problem} {error.context or ''}".strip(), at)

    def value(self, event: Any, at: Position, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self.alias(str(event.anchor), at, depth)
        if event.anchor is None:
            return self.content(event, at, depth)
        self.anchors[event.anchor] = None
        count, deepest, self.deepest = self.count, self.deepest, depth - 1
        value = self.content(event, at, depth)
        self.anchors[event.anchor] = _Anchor(value, self.count - count, self.deepest - depth + 1)
        self.deepest = max(deepest, self.deepest)
        return value

    def alias(self, name: str, at: Position, depth: int) -> Any:
        if name not in self.anchors:
            raise Stop("alias", f"no anchor {quote('&' + name)} comes before this; quote text that starts with `*`", at)
        if (anchor := self.anchors[name]) is None:
            raise Stop("alias", f"{quote('*' + name)} is inside the value that it stands for", at)
        self.grow(anchor.size, depth + anchor.height - 1, at)
        return anchor.value

    def grow(self, size: int, depth: int, at: Position) -> None:
        self.count += size
        if self.count > MAX_VALUES:
            raise too_many_values(at)
        if depth > self.deepest:
            self.deepest = depth
            if depth > MAX_DEPTH:
                raise too_deep(at)

    def content(self, event: Any, at: Position, depth: int) -> Any:
        if event.tag not in _TAGS:
            raise Stop("syntax", f"the tag {quote(event.tag.replace(_CORE, '!!'))} has no meaning in a model file", at)
        if isinstance(event, yaml.ScalarEvent):
            self.grow(size_of(event.value), 0, at)
            is_text = event.tag in _TEXT_TAGS if event.tag else event.style
            return event.value if is_text else plain_scalar(event.value)
        self.grow(1, depth, at)
        return self.mapping(depth) if isinstance(event, yaml.MappingStartEvent) else self.items(depth)

    def items(self, depth: int) -> Items:
        items = Items()
        while not isinstance(event := self.next_event(), yaml.SequenceEndEvent):
            at = self.position(event.start_mark)
            items.put(self.value(event, at, depth + 1), at)
        return items

    def mapping(self, depth: int) -> Map:
        entries, merged = Map(), []
        while not isinstance(key := self.next_event(), yaml.MappingEndEvent):
            key_at = self.position(key.start_mark)
            if not isinstance(key, yaml.ScalarEvent):
                raise Stop("syntax", "a key must be a name, not a list, a mapping or an alias", key_at)
            if len(key.value) > MAX_LENGTH:
                raise Stop("limit", f"a key is longer than {MAX_LENGTH:,} characters", key_at)
            self.count += size_of(key.value) - 1
            if key.anchor:
                self.anchors[key.anchor] = _Anchor(key.value, 1, 0)
            event = self.next_event()
            at = self.position(event.start_mark)
            value = self.value(event, at, depth + 1)
            if key.value == "<<" and not key.style:
                merged += value if isinstance(value, list) else [value]
                if not all(isinstance(each, Map) for each in (value if isinstance(value, list) else [value])):
                    raise Stop("alias", "`<<` merges a mapping or a list of mappings", at)
            elif first := entries.key_at.get(key.value):
                message = f"{quote(key.value)} is given twice, on line {first.line} and on line {key_at.line}"
                self.report.add(Problem("duplicate-key", message, key_at, (Note(first, "first given here"),)))
            else:
                entries.put(key.value, value, key_at if value is None else at, key_at)
        for source in merged:
            for name in [name for name in source if name not in entries]:
                entries.put(name, source[name], source.at[name], source.key_at[name])
        return entries
