"""Lowered programs, kept between processes."""

import json
import pickle
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from pipeline import kept
from pipeline.compiler.program import Program
from pipeline.graph.graph import Graph
from pipeline.operators.operator import Choice
from pipeline.operators.target import Target


def lower_once(
    graph: Graph, target: Target, choices: Mapping[str, Choice], if_new: Callable[[], None] = lambda: None
) -> Program:
    def make() -> Program:
        if_new()
        from pipeline.compiler.lowering import lower  # importing it takes longer than reading an entry

        program = lower(graph, target, choices)
        _ = program.preparing, program.running  # written now, they are kept too
        return program

    return kept.once("programs", json.dumps([graph, target, dict(choices)], default=_plain).encode(), make)


def _plain(value: Any) -> Any:
    """A `repr` can leave things out, and a whole pickle differs with the order of sets and with what is shared."""
    if is_dataclass(value):
        return [type(value).__name__, *(getattr(value, field.name) for field in fields(value))]
    return sorted(value) if isinstance(value, frozenset) else pickle.dumps(value).hex()
