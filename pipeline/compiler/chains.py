"""Which neighbouring nodes run as one kernel. `strips.py`, `pairs.py` and `stems.py` each know one way."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter

from pipeline.compiler import pairs, stems, strips
from pipeline.compiler.costs import cycles_apart
from pipeline.compiler.cuts import leaves_means
from pipeline.graph.graph import Graph, Node
from pipeline.operators.operator import Choice, Chooser
from pipeline.operators.target import Target

APART = Choice("apart")
_LONGEST = 3
_WAYS = {"pair": pairs, "stem": stems, "strips": strips}


@dataclass(frozen=True)
class Chain:
    """Nodes that become one operator. Most are a single node, configured as usual: their choice is APART."""

    nodes: Sequence[Node]
    choice: Choice = APART
    config_id: str = ""

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(layer for node in self.nodes for layer in node.layers)


@dataclass(frozen=True)
class _Option:
    length: int
    config_id: str
    choices: list[Choice]
    saved: float  # cycles


def find_chains(graph: Graph, target: Target, chooser: Chooser) -> Iterator[Chain]:
    """All the nodes, in order. The rules favour the chains that save the most in all."""
    nodes, known = graph.nodes, dict[str, _Option]()
    options = [list(_options(graph, start, target, known)) for start in range(len(nodes))]
    best = [0.0] * (len(nodes) + 1)  # what can be saved from each node on
    for start in reversed(range(len(nodes))):
        best[start] = max([best[start + 1], *(each.saved + best[start + each.length] for each in options[start])])

    start, with_means = 0, set[str]()
    while start < len(nodes):
        found = Chain(nodes[start : start + 1])
        left = options[start] if nodes[start].kind != "global_avg_pool" or nodes[start].inputs[0] in with_means else []
        totals = [each.saved + best[start + each.length] for each in left]
        for number, option in enumerate(left):
            pays = totals[number] > max([best[start + 1], *totals[number + 1 :]])
            candidates = [*option.choices, APART] if pays else [APART, *option.choices]
            run = nodes[start : start + option.length]
            if (choice := chooser.choose(option.config_id, candidates, Chain(run).layers)) != APART:
                found = Chain(run, choice, option.config_id)
                if choice.method == "chain" and leaves_means(graph, run[-1], target):
                    with_means.add(run[-1].name)
                break
        yield found
        start += len(found.nodes)


def _options(graph: Graph, start: int, target: Target, known: dict[str, _Option]) -> Iterator[_Option]:
    """The chains that could start at a node, the longest first. Equal runs are weighed once."""
    for length in range(min(_LONGEST, len(graph.nodes) - start), 0, -1):
        run = graph.nodes[start : start + length]
        if ways := {name: way for name, way in _WAYS.items() if way.can_join(graph, run, target)}:
            if (key := _config_id(graph, run, ways)) not in known:
                timed = sorted(
                    (each for way in ways.values() for each in way.weigh(graph, run, target)), key=itemgetter(0)
                )
                saved = cycles_apart(graph, run, target) - timed[0][0] if timed else 0
                known[key] = _Option(length, key, [choice for _, choice in timed], saved)
            if known[key].choices:
                yield known[key]


def _config_id(graph: Graph, nodes: Sequence[Node], ways: Iterable[str]) -> str:
    def sizes(name: str) -> str:
        return "x".join(map(str, graph.shapes[name]))

    def stage(node: Node) -> str:
        params = (node.params.get(name, "") for name in ("window", "groups", "axis"))
        fused = "".join(f"+{step.kind}" for step in node.epilogue)
        return ":".join([node.kind + fused, sizes(node.name), *map(str, params)]).replace(" ", "")

    notes = {
        "kept": any(graph.readers[node.name] > 1 for node in nodes[:-1]),
        "pooled": nodes[-1].name in graph.pooled,
        "portable": nodes[0].options.portable,
    }
    words = ["chain", *ways, nodes[0].options.dtype, *map(sizes, nodes[0].inputs), *map(stage, nodes)]
    return " ".join([*words, *(note for note, holds in notes.items() if holds)])
