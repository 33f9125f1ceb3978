"""Every portable kernel leaves an empty log in Oclgrind, a simulated device that watches each access."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pipeline.resources import KERNELS
from tests.engine.checked_kernels import LOCAL_BYTES, MAX_GROUP, ROWS, lower

FOR_TENSOR_CORES = {"banded", "link_drain", "link_fill"} | {
    f"gemm_{name}" for name in ("interleave", "local", "mma", "pair", "patch", "stem", "wgmma")
}
# Oclgrind cannot follow unset values through the `freeze` instructions that the optimiser adds.
DEVICE = ["--build-options", "-cl-opt-disable", "--max-wgsize", str(MAX_GROUP), "--local-mem-size", str(LOCAL_BYTES)]
RUNS = [
    ("gpu", "auto", "f32", "apart"),
    ("gpu", "nchw", "f16", "apart"),
    ("gpu", "blocked", "bf16", "apart"),
    ("gpu", "nhwc", "f32", "planned"),
    ("cpu", "auto", "f32", "apart"),
    ("cpu", "blocked", "f16", "planned"),
]


def test_the_rows_reach_every_portable_template():
    bodies = (path for path in KERNELS.rglob("*.cl") if "{{ body }}" in path.read_text())
    templates = {"_".join(path.relative_to(KERNELS).with_suffix("").parts) for path in bodies}
    operators = [operator for style in ("cpu", "gpu") for operator in lower(style, "auto", "f32")[1].operators]
    reached = {
        body.name.rsplit("_", 2)[0] for operator in operators for body in (*operator.prepare, *operator.launches)
    }
    assert reached == templates - FOR_TENSOR_CORES


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="Oclgrind is not installed")
@pytest.mark.parametrize("arguments", RUNS, ids="-".join)
def test_the_log_is_empty(arguments, tmp_path):
    log, checks = tmp_path / "log", ["--data-races", *["--uninitialized"] * ("apart" in arguments)]
    script = [sys.executable, "-m", "tests.engine.checked_kernels", *arguments]
    command = ["oclgrind", *DEVICE, *checks, "--max-errors", "5", "--log", log, *script]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert log.read_text() == ""
    assert result.stdout == f"{len(ROWS)} outputs matched on Oclgrind Simulator\n", result.stderr
