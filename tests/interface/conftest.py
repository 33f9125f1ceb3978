import numpy as np
import pytest
from interface_kit import COLOUR, DENSE, WEIGHTS, save

import pipeline
from pipeline.formats.hub import fetch


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with dense.yaml and colour.yaml in it."""
    monkeypatch.chdir(tmp_path)
    np.savez("dense.npz", **WEIGHTS)
    save("dense.yaml", DENSE | {"weights": "dense.npz"})
    save("colour.yaml", COLOUR)
    return tmp_path


@pytest.fixture(scope="session")
def dense_net():
    with pipeline.load(DENSE, weights=WEIGHTS, batch=2) as net:
        yield net


@pytest.fixture(scope="session")
def colour_net():
    with pipeline.load(COLOUR, batch=2) as net:
        yield net


@pytest.fixture(scope="session")
def resnet18_checkpoint():
    try:
        return fetch("hf://timm/resnet18.a1_in1k", ["model.safetensors"])
    except pipeline.DeviceError:
        pytest.skip("the checkpoint cannot be downloaded")
