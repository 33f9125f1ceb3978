"""The lists of layers as they are written, and what can be said of blocks before any is expanded.

The outline is made before the schema is checked, so that an oversized model is refused at once. It therefore takes
any data, and leaves out what has the wrong form.
"""

from dataclasses import dataclass
from typing import Any

from pipeline.description.conformance import Route, unknown_kind
from pipeline.description.diagnostics import Problem, Report, Stop, quote
from pipeline.description.document import Items, Map, as_map
from pipeline.description.limits import MAX_DEPTH, MAX_LAYERS
from pipeline.description.model import Position
from pipeline.description.schema import LAYER_KEYS, REPEAT_KEYS
from pipeline.layers import KINDS


@dataclass(slots=True)
class Step:
    """One entry of a list of layers."""

    kind: str  # a layer kind, a block or a `$parameter`
    arguments: Map
    position: Position
    index: int
    sound: bool = True  # false once a problem leaves it unclear what the step is, reads or is called
    flawed: frozenset[str] = frozenset()  # other arguments with a problem; a misspelt one as what it probably meant

    def mark(self, route: Route) -> None:
        """Take note of a problem at this route from the step."""
        if len(route) > 1 and route[1] not in ("name", "from", "if"):
            self.flawed |= {str(route[1])}
        else:
            self.sound = False

    def states(self, key: str) -> bool:
        return key in self.arguments and key not in self.flawed


@dataclass
class Block:
    params: Map
    steps: list[Step]
    position: Position
    sound: bool = True


def too_many_layers(at: Position) -> Stop:
    return Stop("limit", f"the model has more than {MAX_LAYERS:,} layers once aliases and blocks expand", at)


def blocks_too_deep(at: Position) -> Stop:
    return Stop("limit", f"blocks nest more than {MAX_DEPTH} deep", at)


def read_step(entry: Any, at: Position, index: int) -> Step:
    if isinstance(entry, Map) and entry:
        kind, arguments = next(iter(entry.items()))
        return Step(kind, entry if len(entry) > 1 and not arguments else as_map(arguments), at, index)
    return Step(entry if isinstance(entry, str) else "", Map(), at, index)


def _read_steps(layers: Any) -> list[Step]:
    if not isinstance(layers, Items):
        return []
    if len(layers) > MAX_LAYERS:
        raise too_many_layers(layers.at[MAX_LAYERS])
    return [read_step(entry, layers.at[index], index) for index, entry in enumerate(layers)]


class Outline:
    def __init__(self, document: Map, report: Report) -> None:
        self._report = report
        self.steps = _read_steps(document.get("layers"))
        written = as_map(document.get("blocks"))
        self.blocks = {
            name: Block(
                as_map(as_map(body).get("params")), _read_steps(as_map(body).get("layers")), written.key_at[name]
            )
            for name, body in written.items()
        }
        self.least_layers: dict[str, int] = {}  # of each block; parameters can only add to it
        total = 0
        for step in self.steps:
            total += self._measure(step, ())
            if total > MAX_LAYERS:
                raise too_many_layers(step.position)
        for name, block in self.blocks.items():
            self._measure(Step(name, Map(), block.position, 0), ())

    def _measure(self, step: Step, within: tuple[str, ...]) -> int:
        name = step.kind
        if name not in self.blocks:
            return 1
        if name in within:
            cycle = " → ".join((*within[within.index(name) :], name))
            self._report.add(Problem("recursive-block", f"{quote(name)} uses itself: {cycle}", step.position))
            step.sound = False
            return 1
        if len(within) == MAX_DEPTH:
            raise blocks_too_deep(step.position)
        if name not in self.least_layers:
            self.least_layers[name] = sum(self._measure(inner, (*within, name)) for inner in self.blocks[name].steps)
        repeat = step.arguments.get("repeat", 1)
        if step.arguments.get("if", True) is not True or not isinstance(repeat, int):
            return 1
        return max(1, repeat * self.least_layers[name])

    def mark_unsound(self, route: Route) -> None:
        match route:
            case ("layers", int(index), *rest):
                self.steps[index].mark(tuple(rest))
            case ("blocks", str(name), "layers", int(index), *rest):
                self.blocks[name].steps[index].mark(tuple(rest))
            case ("blocks", str(name), *_):
                self.blocks[name].sound = False

    def all_steps(self) -> list[Step]:
        return [*self.steps, *(step for block in self.blocks.values() for step in block.steps)]

    def check_names(self) -> None:
        """What the schema cannot know: which blocks exist, and whether a use can set each of their parameters."""
        for step in self.all_steps():
            if step.sound and not (step.kind in KINDS or step.kind in self.blocks or step.kind.startswith("$")):
                self._report.add(unknown_kind(step.kind, self.blocks, step.position))
                step.sound = False
        for block in self.blocks.values():
            for name in block.params:
                if name in LAYER_KEYS or name in REPEAT_KEYS:
                    message = f"every block use takes `{name}`, so a parameter cannot have that name"
                    self._report.add(Problem("name", message, block.params.key_at[name]))
                    block.sound = False
