"""A lowered program is reused by later loads, and only by those that would have made the same one."""

import subprocess
import sys
from dataclasses import replace

import pytest

from pipeline.compiler import kept, lowering
from pipeline.description.reader import read_model
from pipeline.graph.build import build_graph
from pipeline.operators.target import Target

TARGET = Target("gpu", 4)
LAYERS = [{"slice": {"axis": 1, "begin": 0, "end": 4}}, {"conv": {"out": 8, "kernel": 3}}, {"clip": {"max": 1.0}}]


def graph_of(layers=LAYERS, **settings):
    model = {"format": 1, "inputs": {"x": {"shape": ["batch", 6, 9, 9]}}, "layers": layers}
    return build_graph(read_model(model, **settings))


def sources(program):
    return [(body.source, body.extent) for operator in program.operators for body in operator.launches]


@pytest.fixture
def lowered(folder, monkeypatch):
    """The graphs that were really lowered."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    graphs, lower = [], lowering.lower
    monkeypatch.setattr(lowering, "lower", lambda graph, *rest: graphs.append(graph) or lower(graph, *rest))
    return graphs


def test_each_difference_is_lowered_once(lowered, monkeypatch):
    first = kept.lower_once(graph_of(), TARGET, {})
    cases = [
        (graph_of(batch=2), TARGET, {}),
        (graph_of(options={"dtype": "f16"}), TARGET, {}),
        (graph_of(options={"fuse": False}), TARGET, {}),
        (graph_of([{"slice": {"axis": 1, "begin": 1, "end": 5}}, *LAYERS[1:]]), TARGET, {}),
        (graph_of([*LAYERS[:2], {"clip": {"max": 1.0000001}}]), TARGET, {}),
        (graph_of(), replace(TARGET, max_group=64), {}),
        (graph_of(), TARGET, {name: decision.candidates[-1] for name, decision in first.decisions.items()}),
    ]
    made = [sources(kept.lower_once(*case)) for case in cases]
    assert [sources(kept.lower_once(*case)) for case in cases] == made
    assert len(lowered) == 1 + len(cases)
    monkeypatch.setattr(kept, "CODE_VERSION", "another release")
    kept.lower_once(graph_of(), TARGET, {})
    assert len(lowered) == 2 + len(cases)


def test_another_process_finds_the_entry(lowered, folder, monkeypatch):
    for seed in "123":  # which changes the order of sets
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        monkeypatch.setenv("PYTHONPATH", str(kept.KERNELS.parent), prepend=":")
        subprocess.run([sys.executable, "-m", "pipeline", "plan", "dense.yaml"], check=True, capture_output=True)
    assert len(list(folder.glob("cache/*/programs/*"))) == 1
