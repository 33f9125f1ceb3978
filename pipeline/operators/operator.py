"""Configured operators, and the draft that each family of operators fills in."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pipeline.graph.graph import Node
from pipeline.operators.body import Body
from pipeline.operators.chain import Stage
from pipeline.operators.target import Target
from pipeline.operators.tensor import Storage, Tensor


@dataclass(frozen=True)
class Choice:
    """One way to compute an operator. What the numbers of `tile` mean depends on the core."""

    method: str
    core: str = ""
    tile: tuple[int, ...] = ()
    group: int = 1  # work-items in a work-group

    def __str__(self) -> str:
        words = (self.method, self.core, "×".join(map(str, self.tile)), f"group {self.group}" * (self.group > 1))
        return " ".join(filter(None, words))


@dataclass(frozen=True)
class Decision:
    """The choices that can run a problem, the rules' favourite first."""

    candidates: tuple[Choice, ...]
    chosen: Choice
    layers: frozenset[str]  # of every place where the problem occurs


@dataclass
class Chooser:
    """Applies a tuner's choices, ignoring any that is not a candidate, and records what there was to decide."""

    overrides: Mapping[str, Choice]
    decisions: dict[str, Decision] = field(default_factory=dict)

    def choose(self, config_id: str, candidates: Sequence[Choice], layers: Iterable[str] = ()) -> Choice:
        override = self.overrides.get(config_id)
        chosen = override if override is not None and override in candidates else candidates[0]
        earlier = self.decisions[config_id].layers if config_id in self.decisions else frozenset()
        self.decisions[config_id] = Decision(tuple(dict.fromkeys(candidates)), chosen, earlier.union(layers))
        return chosen


@dataclass(frozen=True)
class Operator:
    kind: str
    layers: tuple[str, ...]
    config_id: str  # names the problem, never the choice
    choice: Choice
    value: str
    output: Tensor
    prepare: tuple[Body, ...] = ()  # run once, when the weights are loaded
    launches: tuple[Body, ...] = ()  # none for a view
    flops: int = 0
    unfused: str = ""

    @property
    def method(self) -> str:
        return self.choice.method

    def storages(self) -> Iterator[Storage]:
        yield self.output.storage
        yield from (argument.tensor.storage for body in (*self.prepare, *self.launches) for argument in body.arguments)

    @property
    def traffic(self) -> int:
        """Bytes read and written, counting each tensor once for each launch that uses it."""
        return sum(argument.tensor.bytes for body in self.launches for argument in body.arguments)


@dataclass
class Draft:
    """An operator being configured. `operands` holds the tensors of all the values that the node reads."""

    node: Node
    operands: Mapping[str, Tensor]
    output: Tensor
    target: Target
    chooser: Chooser
    strip: int = 0  # in a chain, the most lines (rows of an image) that one call of the body computes
    calls: int = 1  # in a chain, how many calls of the body make all the lines
    slab: int = 0  # in a chain, the channels that one call computes, if not all
    registers: int = 128  # in a GPU's chain, what a work-item may use
    staged: bool = False  # in a chain, whether it is to bring its input into local memory itself, as its `feed`
    feed: Stage | None = None
    choice: Choice = Choice("view")
    prepare: list[Body] = field(default_factory=list)
    launches: list[Body] = field(default_factory=list)
    flops: int = 0

    @property
    def inputs(self) -> list[Tensor]:
        return [self.operands[name] for name in self.node.inputs]

    @property
    def config_id(self) -> str:
        node = self.node
        tensors = [f"{t.dtype}:{t.layout}:{'x'.join(map(str, t.shape))}" for t in (*self.inputs, self.output)]
        params = [f"{name}={value}".replace(" ", "") for name, value in node.params.items()]
        fused = [f"+{step.kind}" for step in (node.folded, node.shortcut, *node.epilogue) if step]
        in_chain = (
            f"strip={self.strip} slab={self.slab} {self.inputs[0].storage.role} {self.output.storage.role}"
            if self.strip
            else ""
        )
        notes = (in_chain, "staged" * self.staged, "sparse" * node.sparse, "portable" * node.options.portable)
        return " ".join([node.kind, *tensors, *params, *fused, *filter(None, notes)])

    def choose(self, candidates: Sequence[Choice]) -> Choice:
        self.choice = self.chooser.choose(self.config_id, candidates, self.node.layers)
        return self.choice

    def finish(self) -> Operator:
        node, work = self.node, (tuple(self.prepare), tuple(self.launches), self.flops)
        return Operator(
            node.kind, node.layers, self.config_id, self.choice, node.name, self.output, *work, node.unfused
        )
