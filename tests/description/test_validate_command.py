"""`pipeline validate` and `pipeline.validate`, as CI uses them."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from click.testing import CliRunner
from jsonschema import validators
from safetensors.numpy import save_file

import pipeline
from pipeline.cli import main

ROOT = Path(__file__).parents[2]
# The schema of SARIF 2.1.0 by OASIS, as Microsoft's jest-sarif (MIT) carries it.
SARIF = json.loads(Path(__file__).with_name("sarif-2.1.0.schema.json").read_text("utf-8"))
GOOD = """\
format: 1
weights: w.safetensors
inputs: {x: {shape: [batch, 3, 8, 8]}}
layers:
  - conv: {name: stem, out: 4, kernel: [1, 2]}
  - batch_norm: {name: bn, eps: 1e-5, gamma: false, beta: false}
"""
WARNED = GOOD + "  - relu: {from: stem}\n"
BAD = GOOD + "  - Unit\nblocks:\n  Unit: {layers: [add: {from: [input, 100%]}]}\n"
SHAPES = {"stem.weight": (4, 3, 1, 2), "stem.bias": (4,), "bn.running_mean": (4,), "bn.running_var": (4,)}


def tensors(changes=()):
    return {name: np.ones(shape, np.float32) for name, shape in (SHAPES | dict(changes)).items() if shape is not None}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"good.yaml": GOOD, "warned.yaml": WARNED, "bad.yaml": BAD}.items():
        Path(name).write_text(text)
    save_file(tensors(), "w.safetensors")


def run(line):
    result = CliRunner().invoke(main, ["validate", *shlex.split(line)], catch_exceptions=False)
    return result.exit_code, result.stdout


def test_text():
    assert run("good.yaml") == (0, "No problems in 1 file.\n")
    assert run("good.yaml bad.yaml bad.yaml") == (
        1,
        """\
bad.yaml:9:39: error[reference]: no layer or input is named `100%`
     9 |   Unit: {layers: [add: {from: [input, 100%]}]}
       |                                       ^
  bad.yaml:7:5: note: in the block used here
     7 |   - Unit
       |     ^

1 error in 2 files.
""",
    )


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("warned.yaml", 0),
        ("warned.yaml --strict", 1),
        ("good.yaml --strict", 0),
        ("absent.yaml", 1),
        ("unet --set size=64 --batch 3", 0),
        ("unet --set size=60", 1),
        ("unet --set sise=64", 2),
        ("good.yaml --format xml", 2),
        ("--weights w.safetensors", 2),
        ("", 2),
    ],
)
def test_exit_status(line, status):
    assert run(line)[0] == status


def test_json():
    assert json.loads(run("good.yaml --format json")[1]) == []
    entries = json.loads(run("bad.yaml warned.yaml --format json")[1])
    assert [[entry[key] for key in ("file", "line", "column", "rule", "severity")] for entry in entries] == [
        ["bad.yaml", 9, 39, "reference", "error"],
        ["warned.yaml", 6, 5, "unused-layer", "warning"],
    ]
    assert entries[0]["notes"] == [{"file": "bad.yaml", "line": 7, "column": 5, "message": "in the block used here"}]


def test_github_escapes_what_would_end_a_command():
    Path("bad.yaml").rename("a,b.yaml")
    assert run("a,b.yaml --format github")[1] == (
        "::error file=a%2Cb.yaml,line=9,col=39,title=reference::"
        "no layer or input is named `100%25`%0Aa,b.yaml:7:5: in the block used here\n"
    )


def test_sarif_meets_its_schema():
    Path("bad.yaml").rename("a b.yaml")
    validator = validators.validator_for(SARIF)(SARIF)
    validator.validate(json.loads(run("good.yaml --format sarif")[1]))
    log = json.loads(run("'a b.yaml' warned.yaml absent.yaml --format sarif")[1])
    validator.validate(log)
    results = log["runs"][0]["results"]
    assert [each["ruleId"] for each in results] == ["reference", "unused-layer", "file"]
    assert results[0]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a%20b.yaml"},
        "region": {"startLine": 9, "startColumn": 39},
    }
    results[0]["level"] = "fatal"
    assert not validator.is_valid(log)


def test_folders():
    for name in ("deep/er/m.YML", "deep/.hidden/m.yaml", "deep/._m.yaml", "empty/notes.txt"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(BAD)
    assert [Path(problem.file) for problem in pipeline.validate("deep")] == [Path("deep/er/m.YML")]
    assert run(".")[1].endswith("2 errors and 1 warning in 4 files.\n")
    status, text = run("empty good.yaml")
    assert status == 1
    assert "holds no .yaml or .yml file" in text


@pytest.mark.parametrize(
    "line", ["good.yaml --weights", "--weights good.yaml", "--weights good.yaml warned.yaml", "--weights . good.yaml"]
)
def test_the_weights_flag_needs_no_value(line):
    save_file(tensors({"stem.bias": None}), "w.safetensors")
    assert "missing-tensor" in run(line)[1]
    assert "missing-tensor" not in run(line.replace("--weights", ""))[1]


def test_the_weights_flag_takes_a_value():
    np.savez("other.npz", **tensors({"stem.bias": (5,)}))
    Path("arrays").mkdir()
    for name, array in tensors().items():
        np.save(f"arrays/{name}.npy", array)
    assert "tensor-shape" in run("--weights other.npz good.yaml")[1]
    assert [run(f"good.yaml --weights {source}")[0] for source in ("", "arrays", "random")] == [0, 0, 0]


@pytest.mark.parametrize(
    ("changes", "line", "rule", "words"),
    [
        ({"stem.bias": None}, 5, "missing-tensor", "`bias: false`"),
        ({"stem.weight": None, "steam.weight": (4, 3, 1, 2)}, 5, "missing-tensor", "did you mean `steam.weight`?"),
        ({"stem.weight": (1, 2, 3, 4)}, 5, "tensor-shape", "Keras"),
        ({"bn.running_var": (5,)}, 6, "tensor-shape", "is [5] in the weights, but the layer needs [4]"),
        ({"fc.weight": (1,), "bn.num_batches_tracked": ()}, 2, "unclaimed-tensor", "no layer reads `fc.weight`;"),
        (dict.fromkeys(SHAPES) | {f"module.{k}": v for k, v in SHAPES.items()}, 2, "missing-tensor", "DataParallel"),
    ],
)
def test_wrong_tensors(changes, line, rule, words):
    (problem,) = pipeline.validate("good.yaml", weights=tensors(changes))
    assert (problem.line, problem.rule) == (line, rule)
    assert words in problem.message


def test_ignore_covers_spare_tensors():
    assert pipeline.validate("good.yaml", weights={"from": tensors({"fc.weight": (1,)}), "ignore": "fc.*"}) == []
    Path("good.yaml").write_text(GOOD.replace("w.safetensors", "{from: w.safetensors, ignore: [fc.*]}"))
    save_file(tensors({"fc.weight": (1,)}), "w.safetensors")
    assert pipeline.validate("good.yaml", weights=True) == []


@pytest.mark.parametrize(
    ("stated", "words"),
    [("weights: absent.npz", "cannot read"), ("weights: w.pth", "pickle"), ("", "names no weights")],
)
def test_weights_that_cannot_be_read(stated, words):
    Path("good.yaml").write_text(GOOD.replace("weights: w.safetensors", stated))
    (problem,) = pipeline.validate("good.yaml", weights=True)
    assert problem.rule == "weights"
    assert words in problem.message


def test_load_and_run_give_the_same_diagnostics():
    (problem,) = pipeline.validate("bad.yaml")
    with pytest.raises(pipeline.ModelError) as caught:
        pipeline.load("bad.yaml")
    assert caught.value.problems == [problem]
    np.save("x.npy", np.ones((1, 3, 8, 8)))
    result = CliRunner().invoke(main, ["run", "bad.yaml", "x.npy"], catch_exceptions=False)
    assert (result.exit_code, result.stderr) == (1, f"{problem}\n")


def test_it_imports_nothing_heavy_and_opens_no_socket():
    code = (
        "import sys; from pipeline.cli import main\n"
        "sys.addaudithook(lambda event, _: event.startswith('socket.') and print(event))\n"
        "main(['validate', 'resnet50'], standalone_mode=False)\n"
        "print({'pyopencl', 'numpy', 'huggingface_hub', 'PIL'} & sys.modules.keys())"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "No problems in 1 file.\nset()\n"
    )


def test_the_pre_commit_hook_runs_this_command():
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    _, *arguments = hook["entry"].split()
    assert [CliRunner().invoke(main, [*arguments, name]).exit_code for name in ("good.yaml", "bad.yaml")] == [0, 1]
