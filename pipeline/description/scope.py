"""Names: what `from` can reach in one list of layers, and what that list's tensors are called."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from pipeline.description.diagnostics import Echo, Fault, Note, as_text, quote
from pipeline.description.limits import MAX_LENGTH
from pipeline.description.model import Options, Position
from pipeline.description.outline import Step
from pipeline.description.suggestions import did_you_mean
from pipeline.description.values import Environment
from pipeline.layers.kind import Shape

RESERVED = ("previous", "input")


@dataclass(frozen=True, slots=True)
class Value:
    """What a name stands for."""

    source: str  # a layer's path or an input's name
    shape: Shape | None  # None after a problem
    is_split: bool = False


LOST = Value("", None)


@dataclass(frozen=True, slots=True)
class Entry:
    value: Value
    position: Position
    order: int


@dataclass
class TensorNames:
    """Turns a tensor's name relative to a layer or block into its name in the weights."""

    outer: "TensorNames | None" = None
    prefix: str = ""
    renames: Mapping[str, str] = field(default_factory=dict)
    asked: set[str] = field(default_factory=set)

    def full(self, name: str) -> str:
        if self.outer is None:
            return name
        if self.renames:
            self.asked.add(name)
        return self.outer.full(self.renames.get(name) or f"{self.prefix}.{name}")


class Scope:
    """One list of layers while it is expanded. All scopes share one table of paths, so dots reach into blocks."""

    def __init__(
        self,
        table: dict[str, Entry],
        path: str,
        steps: Sequence[Step],
        inputs: Sequence[Value],
        environment: Environment,
        options: Options,
        tensor_names: TensorNames,
    ) -> None:
        self.table, self.steps, self.inputs = table, steps, inputs
        self.environment, self.options, self.tensor_names = environment, options, tensor_names
        self.prefix = f"{path}." if path else ""
        self.previous = inputs[0]
        self.unread = set(range(len(inputs)))
        self.siblings: dict[str, TensorNames] = {}
        self.doubtful: set[str] = set()  # names that an entry with a problem may have meant to define
        self._first = len(table) if path else 0  # entries from before belong to other lists, whatever their path
        self._input_names = {f"input.{index}": index for index in range(len(inputs))} if path else {}
        self._input_names["input"] = 0

    def define(self, name: str, value: Value, at: Position) -> None:
        path = self.prefix + name
        if len(path) > MAX_LENGTH:
            raise Fault("limit", f"the path {quote(path)} is longer than {MAX_LENGTH:,} characters", at)
        if name in RESERVED or name in self._input_names:
            raise Fault("name", f"{quote(name)} has a meaning of its own in `from`; choose another name", at)
        if earlier := self.table.get(path):
            hint = "; a layer with no name is named by its position" if name.isdigit() else ""
            self.table[path] = Entry(LOST, earlier.position, earlier.order)
            note = Note(earlier.position, "first used here")
            raise Fault("duplicate-name", f"the name {quote(name)} is already taken{hint}", at, note)
        self.table[path] = Entry(value, at, len(self.table))

    def is_taken(self, name: str) -> bool:
        return self.prefix + name in self.table

    def mark_read(self, name: str) -> None:
        self.unread.discard(self._input_names.get(name, -1))

    def find(self, name: str, at: Position) -> Value:
        entry = self.table.get(self.prefix + name)
        if name == "previous":
            value = self.previous
            if value is self.inputs[0]:
                self.unread.discard(0)
        elif entry and entry.order >= self._first:
            value = entry.value
        elif name in self._input_names:
            value = self.inputs[self._input_names[name]]
            self.mark_read(name)
        else:
            raise self._not_found(name, at)
        if value.is_split:
            part = value.source.removeprefix(self.prefix) + ".0"
            raise Fault("reference", f"a split has several parts; name one of them, such as {quote(part)}", at)
        return value

    def _not_found(self, name: str, at: Position) -> Exception:
        heads = [name[:index] for index, character in enumerate(name[:MAX_LENGTH]) if character == "."]
        entries = [self.table.get(self.prefix + head) for head in heads]
        if self.doubtful.intersection([name, *heads]) or any(entry and entry.value is LOST for entry in entries):
            return Echo()
        if any(as_text(step.arguments.get("name", step.index)) == name for step in self.steps):
            return Fault("reference", f"{quote(name)} does not come before this layer, so it cannot be read here", at)
        if self.prefix and name.startswith("input."):
            return Fault("reference", f"there is no {quote(name)}: the block is given {len(self.inputs)} input(s)", at)
        if self.prefix and name in self.table:
            return Fault("reference", f"{quote(name)} is outside this block; hand it to the block with `from`", at)
        return Fault("reference", f"no layer or input is named {quote(name)}{did_you_mean(name, self._names())}", at)

    def _names(self) -> Iterator[str]:
        yield from RESERVED
        for path in islice(reversed(self.table), len(self.table) - self._first):
            yield path.removeprefix(self.prefix)
