import json
import os
import pickle
import signal
import socket
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from interface_kit import COLOUR, COLOURS, DENSE, WEIGHTS, cli, dense, finish, paint, rows, scores, start, wait_for
from numpy.testing import assert_allclose, assert_array_equal

import pipeline
from pipeline.api import cluster


def test_a_predictor_is_built_once_in_a_process_however_often_it_is_sent():
    predictor = pipeline.Predictor(DENSE, weights=WEIGHTS, batch=2, columns={"x": "features"})
    result = predictor({"features": rows(5), "id": np.arange(5)})
    assert list(result) == ["id", "positive", "raw", "error"]
    assert_array_equal(result["raw"], dense(rows(5)))
    assert pickle.loads(pickle.dumps(predictor)).net is predictor.net
    with pytest.raises(pipeline.UsageError, match="no column `features`"):
        predictor({"x": rows(5)})


def test_a_predictor_reads_photos_in_any_form_and_marks_a_bad_one(tmp_path):
    path = paint(tmp_path / "a.png", "red")
    photos = [str(path), b"junk", path.read_bytes(), np.full((9, 5, 3), COLOURS["blue"], np.uint8)]
    result = pipeline.Predictor(COLOUR, batch=2)({"image": photos})
    assert_allclose(result["scores"], [scores("red"), [np.nan] * 3, scores("red"), scores("blue")], atol=1e-5)
    assert [bool(error) for error in result["error"]] == [False, True, False, False]


@pytest.mark.parametrize(("given", "visible", "index"), [([], 2, 0), (["3"], 1, 1), (["1"], 2, 2)])
def test_a_worker_takes_only_the_gpu_that_it_was_given(monkeypatch, given, visible, index):
    cl = SimpleNamespace(host_unified_memory=False, max_compute_units=1, max_clock_frequency=1, driver_version="1")
    kinds = ["cpu"] + ["gpu"] * visible
    devices = [SimpleNamespace(index=number, kind=kind, name=kind, cl=cl) for number, kind in enumerate(kinds)]
    context = SimpleNamespace(get_task_id=lambda: "task", get_accelerator_ids=lambda: {"GPU": given})
    monkeypatch.setattr("pipeline.runtime.devices._devices", devices)
    monkeypatch.setitem(
        sys.modules, "ray", SimpleNamespace(is_initialized=lambda: True, get_runtime_context=lambda: context)
    )
    assert cluster._given_device().index == index


@pytest.fixture(scope="module")
def ray_cluster():
    """A real one, with no GPU, that stays on loopback. Gives its process, its address and a client's environment."""
    if find_spec("ray") is None or not any(device.kind == "cpu" for device in pipeline.list_devices()):
        pytest.skip("needs Ray and a CPU device")
    script = """
        import os, sys, ray
        options = {"num_cpus": 2, "num_gpus": 0, "object_store_memory": 100 << 20, "include_dashboard": False}
        context = ray.init("local", _temp_dir=os.environ["HOME"], log_to_driver=False, **options)
        print(context.address_info["gcs_address"], flush=True)
        sys.stdin.read()
    """
    with tempfile.TemporaryDirectory() as home:  # short, since it holds sockets
        # Without this file Ray asks the clouds' metadata servers where it is, even with its usage reports off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        environment = {
            "HOME": home,
            "RAY_USAGE_STATS_ENABLED": 0,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": 0,
            "RAY_AUTH_MODE": "disabled",
        }
        process = start(script, environment, stdin=-1)
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield process, address, environment
        finally:
            finish(process)


def workers_of(process):
    for stat in Path("/proc").glob("[0-9]*"):
        try:
            if (stat / "cmdline").read_bytes().startswith(b"ray::MapWorker") and process.pid in ancestors(stat.name):
                yield int(stat.name)
        except OSError:  # it has just ended
            continue


def ancestors(pid):
    while pid := int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1]):
        yield pid


def test_ray_gives_the_local_results_although_a_worker_is_killed(folder, ray_cluster):
    head, address, environment = ray_cluster
    for index in range(300):
        paint(f"photos/{index:03}.png", (index % 256, index // 2, 7))
    Path("photos/100.png").write_text("not a photo")
    np.save("x.npy", np.random.default_rng(0).random((3, 3, 4, 4)))
    arguments = ["run", "colour.yaml", "photos", "x.npy", "--batch", 2, "--json"]
    local = cli(*arguments, "--device", "cpu", "-olocal.npy", status=1).stdout

    # The worker waits at a pipe in the second part, where it is killed. Its successor finds the photo there.
    os.rename("photos/280.png", "held.png")
    os.mkfifo("photos/280.png")
    job, pipes = (
        start(["-m", "pipeline", *arguments, "--ray", address, "-oray.npy", "-q", "-oray.jsonl"], environment),
        [],
    )

    def is_waiting():
        try:
            pipes.append(os.open("photos/280.png", os.O_WRONLY | os.O_NONBLOCK))
        except OSError:
            return False
        return True

    wait_for(is_waiting, job)
    os.rename("held.png", "photos/280.png")
    [worker] = workers_of(head)
    os.kill(worker, signal.SIGKILL)
    _, err = finish(job, status=1)
    os.close(pipes[0])
    assert "photos/100.png: not a photo" in err
    assert Path("ray.jsonl").read_text() == local
    assert_array_equal(np.load("ray.npy"), np.load("local.npy"))


def test_a_predictor_serves_map_batches(folder, ray_cluster):
    _, address, environment = ray_cluster
    for colour in COLOURS:
        paint(f"{colour}.png", colour)
    script = f"""
        import json, os, ray, pipeline
        ray.init({address!r}, log_to_driver=False)
        items = [{{"image": os.path.abspath(colour + ".png")}} for colour in {list(COLOURS)}]
        predictor = pipeline.Predictor(os.path.abspath("colour.yaml"), batch=2)
        rows = ray.data.from_items(items, override_num_blocks=1).map_batches(predictor, batch_size=2).take_all()
        json.dump({{os.path.basename(row["image"]): row["scores"].tolist() for row in rows}}, open("r.json", "w"))
    """
    finish(start(script, environment))
    results = json.loads(Path("r.json").read_text())
    assert_allclose([results[f"{colour}.png"] for colour in COLOURS], list(map(scores, COLOURS)), atol=1e-5)


@pytest.mark.skipif(find_spec("ray") is None, reason="needs Ray")
def test_a_cluster_that_is_not_there_is_a_clear_error(folder):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        job = start(["-m", "pipeline", "run", "colour.yaml", paint("a.png", "red"), "--ray", address])
        assert f"cannot reach a Ray cluster at {address}" in finish(job, status=3)[1]
