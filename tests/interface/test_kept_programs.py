"""A checked model or a lowered program is reused by later loads, but only by those that would make the same one."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from interface_kit import finish, start

from pipeline.compiler import kept, lowering
from pipeline.description import reader
from pipeline.description.diagnostics import InvalidModel
from pipeline.description.kept import read_once
from pipeline.description.reader import read_model
from pipeline.graph.build import build_graph
from pipeline.operators.target import Target
from pipeline.resources import KERNELS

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
    monkeypatch.setattr("pipeline.kept.CODE_VERSION", "another release")
    kept.lower_once(graph_of(), TARGET, {})
    assert len(lowered) == 2 + len(cases)


def test_another_process_finds_the_entry(lowered, folder, monkeypatch):
    for seed in "123":  # which changes the order of sets
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        monkeypatch.setenv("PYTHONPATH", str(KERNELS.parent), prepend=":")
        subprocess.run([sys.executable, "-m", "pipeline", "plan", "dense.yaml"], check=True, capture_output=True)
    assert len(list(folder.glob("cache/*/programs/*"))) == 1


def test_a_checked_model_is_kept_until_one_of_its_files_or_arguments_changes(folder, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    read = []
    monkeypatch.setattr(reader, "read_model", lambda *given, **named: read.append(1) or read_model(*given, **named))
    text = """
        format: 1
        params: {slope: 0.1}
        inputs: {x: {shape: [batch, 1000]}}
        layers: [{leaky_relu: {slope: $slope, name: last}}]
        outputs: {y: {from: last, labels: imagenet-labels.txt}}
    """

    def require_read_anew(**arguments):
        count = len(read)
        assert read_once("m.yaml", **arguments) == read_once("m.yaml", **arguments) == read_model("m.yaml", **arguments)
        assert len(read) == count + 1

    def write(name, content):
        """Neither the size nor the time need give a change away."""
        (folder / name).write_text(content)
        os.utime(folder / name, (1, 1))

    write("m.yaml", text)
    for arguments in (
        {},
        {"batch": 2},
        {"params": {"slope": 0.2}},
        {"options": {"dtype": "f16"}},
        {"outputs": ["last"]},
    ):
        require_read_anew(**arguments)
    changes = [("m.yaml", text.replace("0.1", "0.3")), *(("imagenet-labels.txt", f"{name}\n" * 1000) for name in "ab")]
    for change in changes:
        write(*change)
        require_read_anew()
    (folder / "imagenet-labels.txt").unlink()
    require_read_anew()
    write("m.yaml", text.replace("leaky", "leeky"))
    with pytest.raises(InvalidModel, match="leeky"):
        read_once("m.yaml")


def test_a_second_run_needs_neither_the_reader_nor_the_templates(folder):
    run = ["-X", "importtime", "-m", "pipeline", "run", "dense.yaml", "x.npy", "--weights", "random"]
    np.save("x.npy", np.zeros(read_model("dense.yaml").inputs[0].shape, np.float32))
    first, second = (finish(start(run, {"XDG_CACHE_HOME": folder / "cache"})) for _ in range(2))
    assert first[0] == second[0]
    for module in ("yaml", "jsonschema", "jinja2"):
        assert f" {module}\n" in first[1]
        assert f" {module}\n" not in second[1]
