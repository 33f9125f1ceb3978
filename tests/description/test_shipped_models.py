"""The files in models/ describe the networks that they name. Kernels play no part here."""

from pathlib import Path

import numpy as np
import pytest

import pipeline
from pipeline.description.claims import check_tensors
from pipeline.description.locating import shipped_models
from pipeline.description.reader import read_model
from pipeline.formats.photos import read_photo
from pipeline.formats.weights import open_weights
from pipeline.graph.build import build_graph
from pipeline.graph.reference import reference_outputs, relative_error
from pipeline.resources import MODELS

DATA = Path(__file__).parents[1] / "data"
CLASSIFIERS = ["resnet18", "resnet50", "mobilenet_v2", "mobilenet_v3_small", "efficientnet_b0", "convnext_tiny"]


@pytest.mark.parametrize("name", shipped_models())
def test_it_draws_no_warning(name):
    assert pipeline.validate(name, batch=3) == []


@pytest.mark.parametrize("name", CLASSIFIERS[:3])
def test_it_is_short(name):
    assert len((MODELS / f"{name}.yaml").read_text("utf-8").splitlines()) < 60


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_the_reference_gives_timms_logits(name):
    model = read_model(name)
    try:
        weights = open_weights(model.weights, model.tensors)
    except pipeline.DeviceError as error:
        pytest.skip(str(error))
    assert check_tensors(model, weights.shapes) == []
    (port,) = model.inputs
    pixels = (read_photo(DATA / "photos/cat.jpg", port) / 255 - port.image.mean) / port.image.std
    logits = reference_outputs(build_graph(model), weights, {"image": pixels.transpose(2, 0, 1)[None]})["logits"]
    assert relative_error(logits[0], np.load(DATA / "logits.npz")[f"{name}/cat.jpg"]) < 1e-6


def test_deeper_weights_do_not_pass_for_a_shallower_model():
    model = read_model("resnet50")
    shapes = {name: spec.shape for name, spec in model.tensors.items()}
    shapes |= {name.replace("layer3.5", "layer3.6"): shape for name, shape in shapes.items()}
    assert [problem.rule for problem in check_tensors(model, shapes)] == ["unclaimed-tensor"]


def test_the_unet_joins_each_size_on_the_way_up():
    model = read_model("unet", params={"size": 32, "width": 2, "classes": 5})
    joins = [(layer.inputs, layer.shape[1:]) for layer in model.layers if layer.kind == "concat"]
    assert joins == [
        (("down3.conv.5", "up1.up"), (32, 4, 4)),
        (("down2.conv.5", "up2.up"), (16, 8, 8)),
        (("down1.conv.5", "up3.up"), (8, 16, 16)),
        (("stem.5", "up4.up"), (4, 32, 32)),
    ]
    assert model.outputs[0].shape == (1, 5, 32, 32)


def test_both_outputs_of_the_small_example_depend_on_both_inputs():
    model = read_model("actor_critic")
    graph, weights = build_graph(model), open_weights(model.weights, model.tensors)
    zeros = {port.name: np.zeros(port.shape) for port in model.inputs}
    before = reference_outputs(graph, weights, zeros)
    assert {name: array.shape for name, array in before.items()} == {"action": (1, 4), "value": (1, 1)}
    for name in ("frame", "state"):
        after = reference_outputs(graph, weights, zeros | {name: zeros[name] + 1})
        assert not any(np.allclose(before[output], after[output]) for output in before)
