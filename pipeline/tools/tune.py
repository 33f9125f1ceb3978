"""Search for faster choices. A round tries the next candidate of every problem at once, so it costs one build."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from pipeline.compiler.lowering import lower
from pipeline.compiler.program import Program
from pipeline.description.model import Model
from pipeline.errors import DeviceError
from pipeline.graph.build import build_graph
from pipeline.graph.reference import relative_error
from pipeline.layers.kind import Array
from pipeline.operators.operator import Choice, Decision
from pipeline.operators.target import Target
from pipeline.runtime.devices import Device
from pipeline.runtime.executable import Executable
from pipeline.runtime.targets import describe, within_limits
from pipeline.tools.bench import random_inputs

Choices = dict[str, Choice]
GAIN = 0.97  # a smaller gain may be noise
SAMPLE = 2**18  # the most values of a result that are kept to compare
# How far two right results may differ after the roundings of all the layers before. A wrong kernel is off by about 1.
AGREEMENT = {"f32": 1e-4, "f16": 2e-2, "bf16": 1e-1}


@dataclass(frozen=True)
class Progress:
    choices: Choices  # the best so far
    first_seconds: float
    seconds: float
    tried: int
    untried: int
    refused: tuple[str, ...]  # candidates that failed to build or gave a wrong result


@dataclass(frozen=True)
class _Trial:
    program: Program
    whole: float
    operators: list[float]

    def seconds(self, decision: Decision) -> float:
        """Of the operators that compute the decision's layers; of the whole run, for one that has none."""
        pairs = zip(self.program.operators, self.operators, strict=True)
        return sum(seconds for each, seconds in pairs if decision.layers & set(each.layers)) or self.whole


class Tuner:
    def __init__(self, model: Model, weights: Mapping[str, Array], device: Device, known: Choices) -> None:
        self._graph, self._device, self._target = build_graph(model), device, describe(device)
        self._weights, self._inputs = {name: weights[name] for name in model.tensors}, random_inputs(model)
        self._agreement = max(AGREEMENT[each.dtype] for each in (model.options, *(x.options for x in model.layers)))
        self._expected: dict[str, Array] = {}
        self._known, self._tried, self._refused = known, set[tuple[str, Choice]](), list[str]()

    def search(self, budget: float, clock: Callable[[], float] = time.monotonic) -> Iterator[Progress]:
        """Yields after each round. A round is started only if one like the last would end within the budget."""
        deadline = clock() + budget
        best = within_limits(self._device, self._untuned)
        first = best.whole
        if self._lower(self._known).decisions != best.program.decisions:
            best = self._better(best, self._known)
        took = 0.0
        while True:
            untried = self._untried(best.program)
            counts = len(self._tried), sum(map(len, untried.values()))
            yield Progress(_chosen(best.program), first, best.whole, *counts, tuple(self._refused))
            start = clock()
            if not untried or start + took > deadline:
                return
            best = self._round(best, _next_candidates(best.program, untried))
            took = clock() - start

    def _untuned(self, target: Target) -> _Trial:
        self._target = target
        return self._measure({})

    def _untried(self, program: Program) -> dict[str, list[Choice]]:
        self._tried.update(_chosen(program).items())
        left = {
            name: [choice for choice in decision.candidates if (name, choice) not in self._tried]
            for name, decision in program.decisions.items()
            if decision.layers or name.startswith("launches")
        }
        return {name: choices for name, choices in left.items() if choices}

    def _round(self, best: _Trial, candidates: Choices) -> _Trial:
        self._tried.update(candidates.items())
        if (trial := self._attempt(_chosen(best.program) | candidates)) is None:
            return best
        decisions = best.program.decisions
        wins = {
            name: choice
            for name, choice in candidates.items()
            if trial.seconds(decisions[name]) < GAIN * best.seconds(decisions[name])
        }
        return self._better(best, _chosen(best.program) | wins) if wins else best

    def _better(self, best: _Trial, choices: Choices) -> _Trial:
        """Operators affect each other through the caches, so only the whole run decides, with the two taking turns."""
        if (trial := self._attempt(choices)) is None:
            return best
        with self._open(best.program) as old, self._open(trial.program) as new:
            before, after = np.median([[self._time(each) for each in (old, new)] for _ in range(5)], axis=0)
        return _Trial(trial.program, best.whole * after / before, trial.operators) if after < before else best

    def _attempt(self, choices: Choices) -> _Trial | None:
        try:
            return self._measure(choices)
        except DeviceError as error:
            self._refused.append(str(error).splitlines()[0])
            return None

    def _lower(self, choices: Choices) -> Program:
        return lower(self._graph, self._target, choices)

    def _open(self, program: Program) -> closing[Executable]:
        return closing(Executable(program, self._device, self._weights))

    def _measure(self, choices: Choices) -> _Trial:
        program = self._lower(choices)
        with self._open(program) as executable:
            for operator, result in executable.trace(self._inputs):
                sample = result.ravel()[:: math.ceil(result.size / SAMPLE) | 1]
                expected = self._expected.setdefault(operator.value, sample.copy())
                exact = np.array_equal(sample, expected, equal_nan=True)
                if not (
                    exact or operator.kind.startswith("arg") or relative_error(sample, expected) <= self._agreement
                ):
                    raise DeviceError(f"{operator.choice} gives another result for {operator.config_id}")
            whole = self._time(executable)
            repeats = int(np.clip(0.3 / whole, 3, 25))
            return _Trial(program, whole, executable.profile(self._inputs, repeats))

    def _time(self, executable: Executable) -> float:
        return float(np.median(executable.time(self._inputs, 0.05)))


def _chosen(program: Program) -> Choices:
    return {name: decision.chosen for name, decision in program.decisions.items()}


def _next_candidates(program: Program, untried: Mapping[str, list[Choice]]) -> Choices:
    """The wider decisions go first, since they change what the narrower ones are. No two in a round share a layer."""
    candidates: Choices = {}
    taken: set[str] = set()
    for name in sorted(untried, key=lambda name: (not name.startswith("launches"), not name.startswith("chain"))):
        layers = program.decisions[name].layers
        if not layers:
            return {name: untried[name][0]}
        if taken.isdisjoint(layers):
            candidates[name] = untried[name][0]
            taken |= layers
    return candidates
