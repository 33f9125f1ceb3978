"""Small models whose results are easy to work out, and ways to run the command line."""

import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest
import yaml
from click.testing import CliRunner
from PIL import Image

from pipeline.cli import main
from pipeline.runtime import pocl
from pipeline.runtime.devices import list_devices

ROOT = Path(__file__).parents[2]
CAT = ROOT / "tests/data/photos/cat.jpg"

MATRIX = np.float32([[1, 2, 3], [-4, 5, -6]])
WEIGHTS = {"fc.weight": MATRIX, "fc.bias": np.float32([0.5, -1])}
MEAN, STD = np.float32([0.4, 0.5, 0.6]), np.float32([0.2, 0.25, 0.5])
COLOURS = {"red": (250, 10, 20), "green": (5, 240, 30), "blue": (0, 40, 255)}


def model(layers, shape=("batch", 3), **rest):
    return {"format": 1, "inputs": {"x": {"shape": list(shape)}}, "layers": layers, **rest}


DENSE = model(
    [{"dense": {"name": "fc", "out": 2}}, {"relu": {"name": "act"}}], outputs={"positive": "act", "raw": "fc"}
)
ROW_SOFTMAX = model([{"softmax": {"axis": 0}}])
# Its scores are a photo's mean normalised red, green and blue.
COLOUR = {
    "format": 1,
    "inputs": {"image": {"shape": ["batch", 3, 4, 4], "image": {"mean": MEAN.tolist(), "std": STD.tolist()}}},
    "layers": [{"global_avg_pool": {"name": "pool"}}, {"flatten": {"name": "means"}}],
    "outputs": {"scores": {"from": "means", "labels": list(COLOURS)}},
}


def dense(x):
    return np.asarray(x, float) @ MATRIX.T + WEIGHTS["fc.bias"]


def rows(count, seed=0):
    return np.random.default_rng(seed).integers(-9, 9, (count, 3)).astype(np.float32)


def scores(colour):
    return (np.float32(COLOURS.get(colour, colour)) / 255 - MEAN) / STD


def paint(path, colour, size=(9, 7)):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, COLOURS.get(colour, colour)).save(path)
    return path


def save(path, description):
    Path(path).write_text(yaml.safe_dump(description, sort_keys=False))
    return path


def cli(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def start(arguments, environment=(), **options):
    """Another Python, which can import this module. Text is a script."""
    if isinstance(arguments, str):
        arguments = ["-c", textwrap.dedent(arguments)]
    paths = os.pathsep.join(filter(None, [str(ROOT), str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    env = os.environ | {"PYTHONPATH": paths} | {name: str(value) for name, value in dict(environment).items()}
    del env["PYOPENCL_NO_CACHE"]  # the child must see to that itself
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.Popen([sys.executable, *map(str, arguments)], env=env, **options)


def finish(process, status=0):
    try:
        out, err = process.communicate(timeout=180)
    finally:
        process.kill()
    assert process.returncode == status, err
    assert "Traceback" not in (err or ""), err
    return out, err


def wait_for(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def require_pocl():
    found = [device for device in list_devices() if device.cl.platform.name == pocl.PLATFORM]
    return found[0] if found else pytest.skip("needs PoCL")
