import json
import os
import zipfile

import numpy as np
import pytest
from interface_kit import ROOT, finish, start


def test_a_wheel_runs_outside_the_checkout(folder):
    pytest.importorskip("hatchling")
    finish(start(["-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT))
    [path] = folder.glob("opencl_pipeline-*.whl")
    with zipfile.ZipFile(path) as wheel:
        assert {name.partition("/")[0].partition("-")[0] for name in wheel.namelist()} == {
            "pipeline",
            "opencl_pipeline",
        }
        wheel.extractall("site")
    np.save("x.npy", np.float32([[1, 0, 0]]))
    script = """
        from pipeline import cli, resources
        print(resources.KERNELS)
        for line in ("run dense.yaml x.npy --json", "plan resnet18 --html plan.html", "schema"):
            cli.main(line.split(), standalone_mode=False)
        assert (resources.SCHEMAS / "model.schema.json").is_file()
    """
    paths = os.pathsep.join([str(folder / "site"), os.environ.get("PYTHONPATH", "")])
    lines = finish(start(script, {"PYTHONPATH": paths}))[0].splitlines()
    assert lines[0] == str(folder / "site/pipeline/kernels")
    assert json.loads(lines[1])["outputs"]["raw"] == [1.5, -5]
    assert "layer4.1.conv2" in (folder / "plan.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", "pyopencl PIL"),
        ("validate resnet50", "pyopencl PIL jinja2 huggingface_hub"),
        ("run dense.yaml x.npy", "huggingface_hub ml_dtypes onnx ray"),
    ],
)
def test_a_command_imports_only_what_it_needs(folder, line, unwanted):
    np.save("x.npy", np.zeros(3))
    script = f"""
        import sys
        from pipeline.cli import main
        main({line.split()}, standalone_mode=False)
        print([name for name in {unwanted.split()} if name in sys.modules])
    """
    assert finish(start(script))[0].splitlines()[-1] == "[]"
