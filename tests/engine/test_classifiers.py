"""The shipped classifiers, with their public weights, against the logits that timm gives in float64."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import pipeline
from pipeline.description.reader import read_model
from pipeline.formats.weights import open_weights
from pipeline.graph.reference import relative_error
from tests.engine.bounds import PROMISE

DATA = Path(__file__).parents[1] / "data"
EVERY_WAY = [{"layout": layout, "fuse": fuse} for layout in ("nchw", "nhwc") for fuse in (True, False)]
RUNS = [
    *itertools.product(["resnet18", "resnet50", "mobilenet_v2"], [{}, *EVERY_WAY]),
    *itertools.product(["mobilenet_v3_small", "efficientnet_b0", "convnext_tiny"], [{}]),
]


@pytest.mark.parametrize(("name", "options"), RUNS, ids=str)
def test_a_classifier_gives_timms_logits(name, options):
    model = read_model(name)
    try:
        open_weights(model.weights, model.tensors)
    except pipeline.DeviceError as error:
        pytest.skip(str(error))
    with pipeline.load(name, **options) as net:
        for photo in ("cat.jpg", "coffee.jpg"):
            logits = net(DATA / "photos" / photo).ravel()
            assert relative_error(logits, np.load(DATA / "logits.npz")[f"{name}/{photo}"]) <= PROMISE
