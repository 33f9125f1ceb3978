"""What the compiler promises about its plans. Nothing here needs a device."""

import itertools
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import hypothesis
import pytest

from pipeline.compiler.lowering import lower
from pipeline.description.reader import read_model
from pipeline.errors import ModelError
from pipeline.graph.build import build_graph
from pipeline.operators.operator import Choice
from pipeline.operators.target import Target
from pipeline.operators.tensor import ITEM_BYTES
from tests.engine.harness import description
from tests.engine.random_networks import lower_case, seeded
from tests.engine.strategies import cases

SHIPPED = sorted(path.stem for path in (Path(__file__).parents[2] / "models").glob("*.yaml"))
TARGETS = {
    "server": Target("cpu", 16, 4096, 2**20, vector_width=16, features=frozenset({"clang", "resident", "f16c"})),
    "hopper": Target("gpu", 132, 1024, 226 * 1024, 2**34, 2**36, features=frozenset({"ptx", "wgmma", "resident"})),
    "phone": Target("gpu", 4, 64, 16 * 1024, 2**27),
}


def lowered(source, target="server", choices=None, **arguments):
    return lower(build_graph(read_model(source, **arguments)), TARGETS[target], choices)


def bodies(program):
    return [body for operator in program.operators for body in (*operator.prepare, *operator.launches)]


@pytest.mark.parametrize("target", TARGETS)
def test_resnet50_is_at_most_60_operators_with_nothing_left_alone(target):
    operators = lowered("resnet50", target).operators
    assert len(operators) <= 60
    assert not {"batch_norm", "relu", "add"} & {operator.kind for operator in operators}
    assert sorted(path for op in operators for path in op.layers) == sorted(
        layer.path for layer in read_model("resnet50").layers if layer.kind != "identity"
    )


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_model_fits_the_target_in_an_arena_near_its_lower_bound(name, target):
    program = lowered(name, target)
    assert program.memory.live_bytes <= program.memory.arena_bytes <= 1.1 * program.memory.live_bytes
    assert max(body.threads for body in bodies(program)) <= program.target.max_group
    assert max(body.local_bytes for body in bodies(program)) <= program.target.local_bytes


@pytest.mark.parametrize(
    ("shape", "layer", "options"),
    [
        ((8, 200_000), {"dense": {"out": 40}}, {"dtype": "f16"}),
        ((1, 2048, 9, 9), {"conv": {"out": 8, "kernel": 7}}, {"layout": "nchw"}),
    ],
)
def test_long_rows_are_gathered_no_more_at_a_time_than_fit(shape, layer, options):
    program = lowered(description(shape, [layer], **options))
    assert max(body.local_bytes for body in bodies(program)) <= program.target.local_bytes


def test_lowering_never_loads_opencl():
    script = """
import sys
from pipeline.compiler.lowering import lower
from pipeline.description.reader import read_model
from pipeline.graph.build import build_graph
from pipeline.operators.target import Target
print(len(lower(build_graph(read_model("actor_critic")), Target("gpu", 7)).operators) > 0, "pyopencl" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["True", "False"]


def test_portable_forbids_vendor_instructions():
    def uses_assembly(**options):
        program = lowered("resnet18", "hopper", batch=8, options={"dtype": "f16", **options})
        return "ptx" in program.target.features or any("asm" in body.source for body in bodies(program))

    assert uses_assembly() and not uses_assembly(portable=True)


@pytest.mark.parametrize("target", TARGETS)
def test_a_choice_overrides_the_rules_unless_it_cannot_run(target):
    source = description((4, 64, 14, 14), [{"conv": {"out": 64, "kernel": 1}}], layout="nhwc")

    def convolution(choices=None):
        return next(operator for operator in lowered(source, target, choices).operators if operator.layers)

    usual = convolution()
    other = lowered(source, target).decisions[usual.config_id].candidates[-1]
    tuned = convolution({usual.config_id: other})
    assert (tuned.choice, tuned.config_id) == (other, usual.config_id) and other != usual.choice
    for impossible in (replace(other, group=2**20), Choice("direct", "another driver's core")):
        assert convolution({usual.config_id: impossible}).choice == usual.choice


def test_a_config_id_tells_shapes_layouts_types_and_fusions_apart_but_not_names():
    def config_id(shape=(1, 8, 6, 6), after=(), name="a", **options):
        source = description(shape, [{"conv": {"out": 8, "kernel": 3, "name": name}}, *after], **options)
        return next(operator.config_id for operator in lowered(source).operators if operator.layers)

    assert config_id() == config_id(name="b")
    others = [config_id((2, 8, 6, 6)), config_id(after=["relu"]), config_id(layout="nchw"), config_id(dtype="f16")]
    assert len({config_id(), *others}) == 5


@pytest.mark.parametrize(
    ("shape", "layers"),
    [
        ((1, 3, 32768, 32768), ["relu"]),
        ((1, 16, 4096, 4096), [{"conv": {"out": 1, "kernel": 5, "method": "im2col"}}]),
        ((1, 1, 1), [{"expand": {"shape": [1, 65536, 65536]}}, "global_avg_pool"]),
        ((1, 1, 3), [{"conv": {"out": 1, "kernel": 1, "pad": 2**32, "stride": 2**32}}]),
    ],
    ids=["input", "workspace", "view", "padding"],
)
def test_an_index_never_wraps(shape, layers):
    with pytest.raises(ModelError, match=r"at most|past"):
        lowered(description(shape, layers))


def test_no_name_from_a_model_reaches_kernel_source():
    layers = [{"conv": {"out": 4, "kernel": 3, "name": "marker_a"}}, {"batch_norm": {"eps": 0.1, "name": "marker_b"}}]
    program = lowered(description({"marker_x": (1, 3, 5, 5)}, layers, ["marker_a", "marker_b"]) | {"name": "marker"})
    assert bodies(program) and not any("marker" in body.source for body in bodies(program))


def lifetimes(program):
    """For each storage in the arena, the launches that use it: counted here, not taken from the plan."""
    uses = {}
    for time, body in enumerate(body for operator in program.operators for body in operator.launches):
        for argument in body.arguments:
            uses.setdefault(argument.tensor.storage, []).append((time, body))
    return {storage: launches for storage, launches in uses.items() if storage.role == "arena"}


def overwrites_cell_by_cell(body, old, new):
    views = [argument for argument in body.arguments if argument.tensor.storage in (old, new)]
    alike = len({(view.tensor.axes, view.tensor.dtype, view.tensor.offset) for view in views}) == 1
    return alike and all(view.writes == (view.tensor.storage is new) for view in views)


@seeded(60)
@hypothesis.given(cases(), hypothesis.strategies.sampled_from(list(TARGETS.values())))
def test_tensors_that_are_alive_together_never_overlap(case, target):
    _, program = lower_case(case, target)
    memory, uses = program.memory, lifetimes(program)
    for (old, earlier), (new, later) in itertools.combinations(uses.items(), 2):
        a, b = memory.places[old], memory.places[new]
        overlap = a.buffer == b.buffer and a.offset < b.offset + new.size and b.offset < a.offset + old.size
        (death, _), (birth, body) = earlier[-1], later[0]
        if overlap and birth <= death:
            assert birth == death and a.offset == b.offset and overwrites_cell_by_cell(body, old, new)
    assert all(place.offset + place.size <= memory.arena_buffers[place.buffer] for place in memory.places.values())
    assert max([0, *memory.arena_buffers, *memory.constant_buffers]) <= program.target.max_allocation

    for tensor in (each.tensor for body in bodies(program) for each in body.arguments):
        reaches = [(size - 1) * stride for axis in tensor.axes for size, stride in axis]
        first, last = (tensor.offset + sum(pick(reach, 0) for reach in reaches) for pick in (min, max))
        assert first >= 0 and (last + 1) * ITEM_BYTES[tensor.dtype] <= tensor.storage.size
