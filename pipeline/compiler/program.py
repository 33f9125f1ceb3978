"""What the compiler hands to the runtime."""

from collections.abc import Mapping
from dataclasses import dataclass

from pipeline.compiler.memory import Memory
from pipeline.graph.graph import Graph
from pipeline.operators.operator import Decision, Operator
from pipeline.operators.target import Target
from pipeline.operators.tensor import Tensor


@dataclass(frozen=True)
class Program:
    graph: Graph  # after the rewrites
    target: Target
    operators: tuple[Operator, ...]
    inputs: Mapping[str, Tensor]
    outputs: Mapping[str, Tensor]
    memory: Memory
    decisions: Mapping[str, Decision]  # by config_id: what a tuner may change
