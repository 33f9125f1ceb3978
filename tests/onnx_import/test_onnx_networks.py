"""Whole networks against ONNX Runtime: the onnx package's light ones, and exports with random weights."""

import runpy
from pathlib import Path

import onnx
import pytest
from onnx_support import EVERYTHING, by_device, by_reference, imported, kinds

from pipeline.description.reader import read_model
from pipeline.formats.onnx import convert

LIGHT = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
LIGHT_NAMES = (
    *("bvlc_alexnet", "densenet121", "inception_v1", "inception_v2", "resnet50"),
    *("shufflenet", "squeezenet", "vgg19", "zfnet512"),
)
# Name → kinds that it must have, and kinds that it must not.
EXPORTS = {
    "densenet": ("batch_norm", "reshape"),
    "regnet": ("global_avg_pool", "mean"),
    "resnext": ("flatten", "reshape"),
    "shufflenet_v2": ("channel_shuffle", "permute"),
    "inception_v3": ("avg_pool", "pad"),
    "unet": ("conv_transpose", "constant"),
    "detector": ("group_norm silu", "instance_norm sigmoid"),
    "super_resolution": ("prelu depth_to_space", "permute"),
    "vit_tiny": ("layer_norm gelu", "erf mul"),
    "convnext_tiny": ("layer_norm gelu scale", "permute"),
}
slow = pytest.mark.skipif(not EVERYTHING, reason="slow: set PIPELINE_TEST_ALL=1")


@pytest.mark.parametrize("name", LIGHT_NAMES)
def test_light_network_imports(name):
    model = read_model(convert(LIGHT / f"light_{name}.onnx")[0])
    assert model.outputs[0].shape[:2] == (1, 1000)


@pytest.mark.parametrize("run", [by_reference, pytest.param(by_device, marks=slow)])
@pytest.mark.parametrize("name", LIGHT_NAMES if EVERYTHING else ["shufflenet", "squeezenet"])
def test_light_network_matches(tmp_path, name, run):
    # Every class gets the same score whatever went before, so the values before the softmax are compared too.
    model = onnx.load(LIGHT / f"light_{name}.onnx")
    logits = [node.input[0] for node in model.graph.node if node.op_type == "Softmax"]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, logits))
    onnx.save(model, tmp_path / "model.onnx")
    imported(tmp_path / "model.onnx", run=run)


@slow
@pytest.mark.parametrize("run", [by_reference, by_device])
@pytest.mark.parametrize("exporter", ["dynamo", "torchscript"])
@pytest.mark.parametrize("name", EXPORTS)
def test_exported_network_matches(name, exporter, run):
    pytest.importorskip("timm")
    export = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "networks.py"))["export"]
    description = imported(export(name, exporter), rows=[2], run=run)
    present, absent = (set(words.split()) for words in EXPORTS[name])
    assert description["inputs"]["image"]["shape"][0] == "batch"
    assert set(kinds(description)) & (present | absent) == present
