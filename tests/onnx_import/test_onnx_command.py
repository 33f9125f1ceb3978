"""`pipeline import`: what it writes, and what it refuses."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from onnx import TensorProto, helper
from onnx_support import Builder, assert_same, by_onnx_runtime, by_reference, random_inputs
from safetensors.numpy import load_file

import pipeline
from pipeline.cli import main
from pipeline.description.reader import read_model
from pipeline.formats.onnx import convert
from pipeline.formats.onnx.folding import FOLDED
from pipeline.formats.onnx.operators import OPERATORS
from pipeline.formats.onnx.translation import SUPPORTED

MANUAL = Path(__file__).parents[2] / "docs" / "onnx.md"


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def invoke(*arguments):
    return CliRunner().invoke(main, arguments or ("import", "model.onnx", "-o", "model.yaml"), catch_exceptions=False)


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def refusal(*arguments, status=1):
    before, result = files(), invoke(*arguments)
    assert result.exit_code == status, result.output
    assert files() == before
    return result.stderr


def classifier(height=8, width=8):
    g = Builder()
    x = g.input("n", 3, height, width, name="image")
    stem = g.weights(4, 3, 3, 3, name="stem.weight"), g.weights(4, name="stem.bias")
    x = g.Conv(x, *stem, pads=[1, 1, 1, 1], strides=[2, 2], dilations=[1, 1], group=1)
    x = g.Flatten(g.GlobalAveragePool(g.Mul(x, g.Sigmoid(x))))
    g.Gemm(x, g.weights(10, 4, name="head.weight"), g.weights(10, name="head.bias"), transB=1, name="logits")
    return g.model("logits")


def test_example_in_the_manual():
    onnx.save(classifier("height", "width"), "model.onnx")
    command, written = (re.search(rf"```{kind}\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1] for kind in ("sh", "yaml"))
    line = next(line for line in command.splitlines() if line.startswith("pipeline import"))
    assert invoke(*shlex.split(line, comments=True)[1:]).exit_code == 0
    assert Path("model.yaml").read_text() == written
    assert pipeline.validate("model.yaml") == []


def test_manual_lists_the_operators():
    text = MANUAL.read_text()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if line.startswith("|")]
    listed = {name: row[1:] for row in rows for name in row[0].split(", ")}
    assert {name: listed.get(name) for name in OPERATORS} == {k: [v.becomes, v.limits] for k, v in OPERATORS.items()}
    assert set(re.findall(r"\w+", text)) >= SUPPORTED | set(FOLDED)


def test_written_files_and_the_onnx_file_run_alike():
    onnx.save(classifier(), "model.onnx")
    assert invoke("import", "model.onnx").exit_code == 0
    inputs = random_inputs(convert("model.onnx")[0], rows=2)
    np.save("image.npy", inputs["image"])
    for model in ("model.onnx", "model.yaml"):
        assert invoke("run", model, "image.npy", "-o", f"{model}.npz").exit_code == 0
        assert_same(dict(np.load(f"{model}.npz")), by_onnx_runtime("model.onnx", inputs))


NAMES = [
    "input",
    "input.1",
    "0",
    "1",
    "1.10",
    "1e5",
    "on",
    "null",
    "x:0",
    "a: b #c",
    "[x]",
    "{}",
    "größe",
    "a\nb",
    "<<",
]


@pytest.mark.parametrize("name", NAMES)
def test_names_of_inputs_and_outputs_are_kept(name):
    g = Builder()
    first, second = g.input(1, 2, name="first"), g.input(1, 2, name=name)
    y = g.MatMul(g.Sub(g.Neg(g.Relu(first)), second), g.weights(2, 2, name=f"{name}.weight"))
    g.save(Path(), g.Tanh(y, name=f"{name} "), g.Abs(y, name="previous"))
    assert invoke().exit_code == 0
    model, (description, _) = read_model("model.yaml"), convert("model.onnx")
    assert [port.name for port in (*model.inputs, *model.outputs)] == ["first", name, f"{name} ", "previous"]
    assert [(x.path, x.inputs) for x in model.layers] == [(x.path, x.inputs) for x in read_model(description).layers]
    inputs = random_inputs(description)
    assert_same(
        by_reference(description, load_file("model.safetensors"), inputs), by_onnx_runtime("model.onnx", inputs)
    )


def test_shared_weights_are_stored_once():
    g = Builder()
    weight = g.weights(2, 2, name="step.weight")
    g.save(Path(), g.MatMul(g.Relu(g.MatMul(g.input(1, 2), weight)), weight))
    assert invoke().exit_code == 0
    assert list(load_file("model.safetensors")) == list(read_model("model.yaml").tensors) == ["step.weight"]


def test_everything_unsupported_is_listed_at_once():
    g = Builder()
    x = g.Hardmax(g.input(1, 1, 4, 4), name="first")
    x = g.Conv(x, g.input(1, 1, 1, 1, name="w"), name="second")
    x = g.Relu(x, name="third", slope=2.0)
    x = g.Resize(x, "", [1.0, 1, 2, 2], name="fourth", coordinate_transformation_mode="tf_crop_and_resize")
    x = g.Special(g.Relu(x, name="fine"), name="fifth", domain="com.example")
    g.save(Path(), x, g.input(1, name="words", element=TensorProto.STRING))
    lines = refusal().splitlines()[1:]
    causes = ["'words': holds string", "'first' (Hardmax)", "'second' (Conv): `W`", "'third' (Relu): attribute `slope`"]
    causes += ["'fourth' (Resize): `coordinate_transformation_mode`", "'fifth' (Special): operators of the domain"]
    assert len(lines) == len(causes)
    assert all(cause in line for cause, line in zip(causes, lines, strict=True)), lines


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda g, x: g.Add(x, "nowhere"), "'nowhere', which no earlier node makes"),
        (lambda g, x: g.Add(x, g.weights(3)), "is [1, 1, 1, 3]"),
        (lambda g, x: g.Conv(x, g.weights(2, 5, 1, 1)), "its input needs [2, 2, 1, 1]"),
        (lambda g, x: g.Conv(x, g.weights(2, 2, 1, 1), group=0), "(Conv)"),
        (lambda g, x: g.Conv(x, g.weights(2, 2, 1, 1), group=-1), "(Conv)"),
        (lambda g, x: g.Conv(x, np.full((2, 2, 1, 1), np.nan)), "not a finite float32"),
        (lambda g, x: g.BatchNormalization(x, *[np.full(2, -1.0)] * 4), "negative"),
        (lambda g, x: g.LeakyRelu(x, alpha=float("nan")), "(LeakyRelu)"),
        (lambda g, x: g.Softmax(x, axis=4), "no axis 4"),
        (lambda g, x: g.Softmax(x, axis=1.0), "wrong type"),
        (lambda g, x: g.Reshape(x, [3, -1]), "cannot hold"),
        (lambda g, x: g.DepthToSpace(x, blocksize=-1), "(DepthToSpace)"),
        (lambda g, x: g.LRN(x, size=0), "(LRN)"),
        (lambda g, x: g.Div(g.ArgMax(x), 2), "integers"),
        (lambda g, x: g.Cast(x, to=TensorProto.INT32), "casts to int32"),
        (lambda g, x: g.Add(x, g.ConstantOfShape([2**20, 2**20, 1, 1])), "the limit is"),
        (lambda g, x: g.Add(x, g.Cast(g.Range(0, 2**31, 1), to=1)), "(Range): makes a constant"),
    ],
)
def test_faulty_node_is_named(make, cause):
    g = Builder()
    g.save(Path(), make(g, g.input(1, 2, 4, 4)))
    assert cause in refusal()


@pytest.mark.parametrize("opset", [8, onnx.defs.onnx_opset_version() + 1])
def test_opset_out_of_range(opset):
    g = Builder(opset)
    g.save(Path(), g.Relu(g.input(1, 2)))
    assert f"uses opset {opset}" in refusal()


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs\n", classifier().SerializeToString()[:300]])
def test_file_that_is_no_model(content):
    assert "cannot read model.onnx" in refusal()
    Path("model.onnx").write_bytes(content)
    assert "not an ONNX model" in refusal()


def test_function_of_the_model_is_expanded():
    g = Builder()
    model = g.model(g.Leak(g.input(1, 2), domain="own", by=0.25, name="y"))
    inner = helper.make_node("LeakyRelu", ["a"], ["b"])
    inner.attribute.add(name="alpha", ref_attr_name="by", type=onnx.AttributeProto.FLOAT)
    model.functions.append(helper.make_function("own", "Leak", ["a"], ["b"], [inner], model.opset_import, ["by"]))
    onnx.save(model, "model.onnx")
    assert convert("model.onnx")[0]["layers"] == [{"leaky_relu": {"name": "y", "slope": 0.25}}]


@pytest.mark.parametrize("existing", ["model.yaml", "model.safetensors"])
def test_existing_file_needs_force(existing):
    onnx.save(classifier(), "model.onnx")
    Path(existing).write_text("mine")
    assert "--force" in refusal(status=2)
    assert invoke("import", "model.onnx", "--force").exit_code == 0
    assert Path(existing).read_bytes() != b"mine"
    Path("model.onnx").write_text("broken")
    refusal("import", "model.onnx", "--force")


@pytest.mark.parametrize(
    "arguments", [("-o", "model.onnx", "--force"), ("-o", "absent/model.yaml"), ("--shape", "1,3,8,8")]
)
def test_wrong_usage(arguments):
    onnx.save(classifier(), "model.onnx")
    refusal("import", "model.onnx", *arguments, status=2)


@pytest.fixture
def external():
    Path("inner").mkdir()
    onnx.save(classifier(), "inner/model.onnx", save_as_external_data=True, location="data.bin", size_threshold=0)
    return Path("inner/model.onnx")


def test_external_data(external):
    onnx.save(classifier(), "model.onnx")
    np.testing.assert_equal(convert(external), convert("model.onnx"))
    Path("inner/data.bin").write_bytes(b"short")
    assert "cannot read tensor" in refusal("import", str(external))
    Path("inner/data.bin").unlink()
    assert "'data.bin', is missing" in refusal("import", str(external))


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_data_stays_inside_the_folder(external, way):
    outside = Path("inner/data.bin").rename("data.bin").absolute()
    Path("inner/link.bin").symlink_to(outside)
    model = onnx.load(external, load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        if entry.key == "location":
            entry.value = {"relative": "../data.bin", "absolute": str(outside), "link": "link.bin"}[way]
    external.write_bytes(model.SerializeToString())
    assert "outside the model's folder" in refusal("import", str(external))


def test_without_the_onnx_package():
    program = "import sys; sys.modules['onnx'] = None; from pipeline.cli import main; main(['import', 'model.onnx'])"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=MANUAL.parents[1])
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "opencl-pipeline[onnx]" in result.stderr
