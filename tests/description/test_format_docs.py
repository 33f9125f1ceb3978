"""The pages about the model file agree with the code, and their examples run."""

import re
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import layer_reference
import numpy as np
import pytest
import yaml
from click.testing import CliRunner

import pipeline
from pipeline.cli import main
from pipeline.description import limits
from pipeline.description.diagnostics import ERRORS, WARNINGS
from pipeline.description.reader import read_model
from pipeline.description.schema import LAYER_KEYS, SCHEMA
from pipeline.formats.weights import open_weights
from pipeline.graph.build import build_graph
from pipeline.graph.reference import reference_outputs, relative_error

ROOT = Path(__file__).parents[2]
FORMAT, VALIDATE, GUIDE = (
    (ROOT / "docs" / f"{name}.md").read_text("utf-8") for name in ("format", "validate", "pytorch-weights")
)
PYTORCH, KERAS = GUIDE.split("\n## Keras\n")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def examples(page):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", page)


def command(line):
    return CliRunner().invoke(main, shlex.split(line)[1:], catch_exceptions=False)


def follow(page, **names):
    """Do what the page does, in order. A command shown with no output must succeed."""
    for language, text in examples(page):
        if language == "yaml":
            Path("net.yaml").write_text(text)
        elif language == "python":
            exec(text, names)
        elif language == "console":
            line, shown = text.removeprefix("$ ").split("\n", 1)
            result = command(line)
            assert result.stdout == shown if shown else result.exit_code == 0, result.output


def test_the_layer_reference_has_not_drifted():
    assert layer_reference.PAGE.read_text("utf-8") == layer_reference.page(), layer_reference.__doc__


def test_every_key_limit_and_rule_is_documented():
    assert [key for key in [*SCHEMA["properties"], *LAYER_KEYS] if f"`{key}`" not in FORMAT] == []
    counts = [limits.MAX_DEPTH, limits.MAX_LAYERS, limits.MAX_VALUES, limits.MAX_EVALUATIONS, limits.MAX_LENGTH]
    stated = [
        f"{limits.MAX_BYTES >> 20} MiB",
        *(f"{count:,}" for count in counts),
        f"{limits.MAX_LABEL_BYTES >> 20} MiB",
    ]
    assert re.findall(r"\| ([\d,]+(?: MiB)?) \|\n", FORMAT.partition("## Limits")[2]) == stated
    assert dict(re.findall(r"\| `([a-z-]+)` \| (.*) \|", VALIDATE.partition("## Rules")[2])) == ERRORS | WARNINGS


@pytest.mark.parametrize("index", range(len(examples(FORMAT))))
def test_an_example_of_the_format_runs(index):
    Path("net.yaml").write_text(examples(FORMAT)[index][1])
    assert pipeline.validate("net.yaml") == []
    model, chance = read_model("net.yaml"), np.random.default_rng(0)
    inputs = {port.name: chance.normal(size=port.shape) for port in model.inputs}
    expected = reference_outputs(build_graph(model), open_weights(model.weights, model.tensors), inputs)
    result = pipeline.load("net.yaml", dtype="f32").run(inputs)
    assert relative_error(result["output"], expected["output"]) <= 1e-4


def test_the_validate_page():
    follow(VALIDATE)
    workflow, pre_commit = (yaml.safe_load(text) for language, text in examples(VALIDATE) if language == "yml")
    shutil.copytree(ROOT / "models", "models")
    check = workflow["jobs"]["models"]["steps"][-1]["run"]
    assert command(check).exit_code == 0
    shutil.copy("net.yaml", "models")
    assert command(check).stdout.startswith("::error file=models/net.yaml,line=9,")
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    assert pre_commit["repos"][0]["hooks"][0]["id"] == hook["id"]


def test_the_pytorch_guide():
    pytest.importorskip("torch").manual_seed(0)
    follow(PYTORCH)


def test_the_keras_guide():
    chance = np.random.default_rng(0)
    weights = [chance.uniform(0.1, 1, shape) for shape in [(3, 3, 3, 4), *[4] * 5, (36, 10), 10]]
    follow(KERAS, model=SimpleNamespace(get_weights=lambda: weights))

    # What Keras computes, with the channels last throughout.
    kernel, bias, gamma, beta, mean, variance, dense_kernel, dense_bias = weights
    x = chance.normal(size=(1, 6, 6, 3))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 1), (0, 1), (0, 0)]), (3, 3), (1, 2))
    y = np.einsum("nhwcij,ijco->nhwo", windows[:, ::2, ::2], kernel) + bias
    y = (y - mean) / np.sqrt(variance + 1e-3) * gamma + beta
    assert relative_error(pipeline.load("net.yaml")(x), y.reshape(1, -1) @ dense_kernel + dense_bias) <= 1e-4
