"""What the compiler hands to the runtime."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from pipeline.compiler.launching import Launches, for_preparing, for_running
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

    @cached_property
    def preparing(self) -> Launches:
        return for_preparing([body for operator in self.operators for body in operator.prepare], self.target)

    @cached_property
    def running(self) -> Launches:
        buffers = (*self.inputs, *self.outputs, *self.memory.arena_buffers, *self.memory.constant_buffers)
        bodies = [body for operator in self.operators for body in operator.launches]
        return for_running(bodies, len(buffers), self.target)
