"""Compile a description for the default device, run it among poisoned memory, and compare it with the reference."""

import random
from contextlib import closing
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyopencl as cl

from pipeline.compiler.lowering import lower
from pipeline.description.reader import read_model
from pipeline.formats.weights import random_tensor
from pipeline.graph.build import build_graph
from pipeline.graph.reference import evaluate, reference_outputs, relative_error
from pipeline.operators.target import Target
from pipeline.runtime.devices import select_device
from pipeline.runtime.executable import Executable
from pipeline.runtime.targets import describe
from tests.engine.bounds import tolerances

GUARD_BYTES = 256
POISON = 0xFF  # bytes of this make a NaN in f32, f16 and bf16
STYLES = ("device", "gpu", "small")


def target_for(style="device", **changes):
    """The default device as it is, as a GPU with no vendor instructions, or as such a GPU with the lowest limits."""
    target = describe(select_device())
    if style != "device":
        limits = {"max_group": 64, "local_bytes": 16 * 1024} if style == "small" else {}
        target = Target("gpu", target.units, **limits)
    return replace(target, guard_bytes=GUARD_BYTES, **changes)


def description(inputs, layers, outputs=None, **options):
    """`inputs` is one shape, for an input named x, or shapes by name. `outputs` lists the layers to return."""
    inputs = inputs if isinstance(inputs, dict) else {"x": inputs}
    ports = {name: port if isinstance(port, dict) else {"shape": list(port)} for name, port in inputs.items()}
    returned = {"outputs": {name: name for name in outputs}} if outputs else {}
    return {"format": 1, "inputs": ports, "layers": layers, "options": options, **returned}


def side_by_side(rows, **options):
    """Rows of (input shapes, layers) as one network, which compiles much faster than one network for each."""
    inputs, layers = {}, []
    for number, (shapes, stack) in enumerate(rows):
        names = [f"x{number}_{index}" for index in range(len(shapes))]
        inputs |= dict(zip(names, shapes, strict=True))
        for index, layer in enumerate(stack):
            ((kind, params),) = layer.items() if isinstance(layer, dict) else [(layer, {})]
            name = f"row{number}" if index == len(stack) - 1 else f"row{number}_{index}"
            layers.append({kind: {**params, "name": name} | ({} if index else {"from": names})})
    return description(inputs, layers, [f"row{number}" for number in range(len(rows))], **options)


class Network:
    """A description with seeded weights and inputs, apart from those that are given."""

    def __init__(self, source, weights=None, inputs=None, seed=0, **arguments):
        self.model = read_model(source, **arguments)
        self.graph = build_graph(self.model)
        rng = np.random.default_rng(seed)
        self.weights = {name: random_tensor(f"{seed} {name}", spec) for name, spec in self.model.tensors.items()}
        self.inputs = {port.name: rng.standard_normal(port.array_shape, np.float32) for port in self.graph.inputs}
        for arrays, given in ((self.weights, weights), (self.inputs, inputs)):
            for name, values in (given or {}).items():
                arrays[name] = np.reshape(np.asarray(values, np.float32), arrays[name].shape)

    @cached_property
    def expected(self):
        return reference_outputs(self.graph, self.weights, self.inputs)

    @cached_property
    def tolerances(self):
        return tolerances(self.graph, self.weights, self.inputs)

    @property
    def comparable(self):
        return [port for port in self.graph.outputs if self.tolerances[port.value] is not None]

    def lower(self, target=None, pick=None):
        """`pick(config_id, candidates)` makes each choice. One choice can bring up new ones, as a chain does."""
        target, choices = target or target_for(), {}
        while True:
            program = lower(self.graph, target, choices)
            fresh = {name: decision for name, decision in program.decisions.items() if name not in choices}
            if pick is None or not fresh:
                return program
            choices |= {name: pick(name, decision.candidates) for name, decision in fresh.items()}

    def run(self, program=None):
        """The outputs. Fails if a kernel strays from its tensors, or a second run gives other bits."""
        with closing(_Guarded(program or self.lower(), select_device(), self.weights)) as executable:
            return executable.run_twice(self.inputs)

    def run_once(self, program=None):
        """As a user would: for tensors too large to guard, and for a device that watches the memory itself."""
        with closing(Executable(program or self.lower(), select_device(), self.weights)) as executable:
            return executable.run(self.inputs)

    def check(self, program=None, every_output=True):
        """Unless `every_output`, those that are ill-conditioned are passed over."""
        program = program or self.lower()
        assert not every_output or len(self.comparable) == len(self.graph.outputs), "an output is ill-conditioned"
        results, wrong = self.run(program), []
        for port in self.comparable:
            error, bound = relative_error(results[port.name], self.expected[port.name]), self.tolerances[port.value]
            if not error <= bound:
                wrong.append(f"output {port.name}: error {error:.3g}, allowed {bound:.3g}")
        assert not wrong, "\n".join([*wrong, self._first_drift(program)])
        return results

    def _first_drift(self, program):
        exact = evaluate(self.graph, self.weights, self.inputs)
        with closing(_Guarded(program, select_device(), self.weights)) as executable:
            traced = list(executable.trace({name: executable.fenced(x) for name, x in self.inputs.items()}))
        for operator, result in traced:
            error, bound = relative_error(result, exact[operator.value]), self.tolerances[operator.value]
            if bound and not error <= bound and operator.layers:
                return f"first wrong: {_named(operator)}: error {error:.3g}"
        return "no layer is wrong when they run one at a time"


def at_random(seed):
    return lambda config_id, candidates: random.Random(f"{seed} {config_id}").choice(candidates)


def with_chains(config_id, candidates):
    return next(choice for choice in candidates if choice.method != "apart")


def _named(operator):
    return f"{', '.join(operator.layers) or operator.value} ({operator.config_id}) by {operator.choice}"


class _Guarded(Executable):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._fences = []

    def fenced(self, values):
        """A copy between poisoned bytes. A CPU has to take any float32 array; a GPU's buffers are always aligned."""
        memory = np.full(values.nbytes + 3 * GUARD_BYTES, POISON, np.uint8)
        start = GUARD_BYTES + -memory.ctypes.data % 128 + 4 * self.program.target.is_cpu
        self._fences += [memory[:start], memory[start + values.nbytes :]]
        copy = memory[start : start + values.nbytes].view(np.float32).reshape(values.shape)
        copy[...] = values
        return copy

    def run_twice(self, given):
        """First whole, then an operator at a time, with all that is not alive poisoned again before each."""
        inputs = {name: self.fenced(values) for name, values in given.items()}
        self._poison(alive=[])
        results = self.run(inputs)

        places = self.program.memory.places
        before, stepped = self._poison(alive=[]), {}
        for number, (operator, result) in enumerate(self.trace(inputs)):
            written = [each.tensor.storage for body in operator.launches for each in body.arguments if each.writes]
            for buffer, (old, new) in enumerate(zip(before, self._read_arena(), strict=True)):
                strays = (old != new) & ~_covered([places[s] for s in written if s in places], buffer, len(old))
                assert not strays.any(), f"{_named(operator)} wrote to byte {strays.argmax()} of arena buffer {buffer}"
            before = self._poison([place for place in places.values() if place.first <= number < place.last])
            stepped[operator.output] = result

        assert all((fence == POISON).all() for fence in self._fences), "a kernel wrote beside an input or an output"
        for name, values in given.items():
            assert inputs[name].tobytes() == values.tobytes(), f"the input {name} was changed"
        for port in self.program.graph.outputs:
            again = stepped[self.program.outputs[port.name]]
            again = np.moveaxis(again, 1, -1) if port.layout == "nhwc" else again
            assert np.array_equal(again, results[port.name], equal_nan=True), f"{port.name} differs on a second run"
        return results

    def _new_outputs(self):
        return {name: self.fenced(np.full_like(array, np.nan)) for name, array in super()._new_outputs().items()}

    def _read_arena(self):
        copies = [np.empty(buffer.size, np.uint8) for buffer in self.arena]
        for copy, buffer in zip(copies, self.arena, strict=True):
            cl.enqueue_copy(self.queue, copy, buffer)
        return copies

    def _poison(self, alive):
        copies = self._read_arena()
        for number, (copy, buffer) in enumerate(zip(copies, self.arena, strict=True)):
            copy[~_covered(alive, number, len(copy))] = POISON
            cl.enqueue_copy(self.queue, buffer, copy)
        return copies


def _covered(places, buffer, size):
    covered = np.zeros(size, bool)
    for place in places:
        if place.buffer == buffer:
            covered[place.offset : place.offset + place.size] = True
    return covered
