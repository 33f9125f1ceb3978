"""Faults of the machine end in the right result or a clear error: never an abort, a hang or half a file."""

import json
import os
import pty
import re
import select
import shutil
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from interface_kit import cli, finish, model, require_pocl, rows, save, start, wait_for
from numpy.testing import assert_array_equal

from pipeline import cache
from pipeline.runtime import devices, pocl

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")

RUN = ["-m", "pipeline", "run", "relu.yaml", "x.npy", "--json"]


@pytest.fixture(autouse=True)
def relu(folder):
    save("relu.yaml", model(["relu"]))
    np.save("x.npy", np.float32([[-1, 0, 2]]))
    os.mkdir("tmp")


def apart(folder, **more):
    return {"XDG_CACHE_HOME": folder / "cache", "TMPDIR": folder / "tmp"} | more


def require_right(process):
    assert json.loads(finish(process)[0])["outputs"] == {"output": [0, 0, 2]}


def linker(folder, script):
    """A PATH whose `ld` first runs a script."""
    Path("bin").mkdir()
    Path("bin/ld").write_text(f'#!/bin/bash\n{script}\nexec {shutil.which("ld")} "$@"\n')
    Path("bin/ld").chmod(0o755)
    return f"{folder / 'bin'}:{os.environ['PATH']}"


def test_four_processes_fill_one_cache_which_then_serves_and_may_be_damaged(folder):
    run = [*RUN, "--device", require_pocl().index]
    for process in [start(run, apart(folder)) for _ in range(4)]:
        require_right(process)
    [entry] = Path("cache").glob("*/binaries/*")
    # PoCL's log names each step of compiling.
    logged = {"POCL_DEBUG": "llvm"}
    assert "Generating" in finish(start(run, apart(folder, XDG_CACHE_HOME=folder / "empty", **logged)))[1]
    assert "Generating" not in finish(start(run, apart(folder, **logged)))[1]
    for path in Path("cache").rglob("*.zip"):  # the compiled templates too
        data = bytearray(path.read_bytes())
        data[len(data) // 2 :: 97] = bytes(len(data[len(data) // 2 :: 97]))
        path.write_bytes(data)
    require_right(start(run, apart(folder)))
    assert cache.read(entry)
    assert os.listdir("tmp") == []


def test_a_bare_path_and_caches_that_cannot_be_written_only_cost_time(folder):
    blocked = folder / "x.npy" / "cache"  # not even root can make this
    require_right(start(RUN, {"XDG_CACHE_HOME": blocked, "POCL_CACHE_DIR": blocked, "HOME": blocked, "PATH": ""}))


def test_every_damage_to_a_cache_entry_is_noticed(folder):
    entry, files = folder / "entry.zip", {"a/kernel.so": bytes(range(50))}
    cache.write(entry, files)
    whole = entry.read_bytes()
    assert cache.read(entry) == files
    for index in range(len(whole)):
        for damaged in (whole[:index], whole[:index] + bytes([whole[index] ^ 1]) + whole[index + 1 :]):
            entry.write_bytes(damaged)
            assert cache.read(entry) in ({}, files)


def test_binaries_are_kept_for_a_driver_that_has_no_cache(folder, monkeypatch):
    device, source = require_pocl(), "kernel void nothing(global int *x) {}"
    monkeypatch.setattr(device, "is_pocl", False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    device.build(source)
    [entry] = Path("cache").rglob("*.zip")
    cache.write(entry, {"binary": device.build(source.replace("nothing", "stored")).binaries[0]})
    assert device.build(source).kernel_names == "stored"
    cache.write(entry, {"binary": b"from another driver" * 10})
    assert device.build(source).kernel_names == "nothing"


def test_the_cache_drops_what_was_used_longest_ago(folder, monkeypatch):
    for age, name in enumerate("abc"):
        cache.write(folder / "cache" / name, {"data": bytes(1000)})
        os.utime(folder / "cache" / name, (age, age))
    cache.read(folder / "cache/a")
    monkeypatch.setattr(cache, "LIMIT", 2500)
    cache.trim(folder / "cache")
    assert sorted(os.listdir("cache")) == ["a", "c"]


def test_the_drivers_threads_keep_to_different_cores_and_to_those_allowed():
    script = """
        import json, os, sys, numpy, pipeline
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-%d:])
        before = set(os.listdir("/proc/self/task"))
        units = pipeline.list_devices()[%d].cl.max_compute_units
        started = set(os.listdir("/proc/self/task")) - before
        print(json.dumps([units, [sorted(os.sched_getaffinity(int(thread))) for thread in started]]))
    """
    cores, index = sorted(os.sched_getaffinity(0)), require_pocl().index
    for count in {1, len(cores)}:
        units, allowed = json.loads(finish(start(script % (count, index)))[0])
        assert units == count
        assert all([core] in allowed for core in cores[-count:])


def test_a_driver_that_is_registered_twice_is_listed_once_and_still_gets_its_settings(folder):
    require_pocl()
    library = re.search(r"/\S*/libpocl(?!-devices)\S*", Path("/proc/self/maps").read_text())[0]
    for name in ("first.icd", "second.icd"):
        Path(name).write_text(library)
    script = """
        import os, pipeline
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        found = [device.cl for device in pipeline.list_devices() if device.is_pocl]
        print(len(found) - len(set(found)), {device.max_compute_units for device in found})
    """
    assert finish(start(script, {"OCL_ICD_VENDORS": folder}))[0] == "0 {1}\n"


def test_of_two_drivers_for_one_device_the_newer_is_the_default(monkeypatch):
    real = require_pocl().cl
    names = ("name", "type", "platform", "host_unified_memory", "max_compute_units", "max_clock_frequency")
    facts = {name: getattr(real, name) for name in names}
    drivers = [devices.Device(SimpleNamespace(**facts, driver_version=v)) for v in ("5.0+debian", "10.0", "7.2")]
    monkeypatch.setattr(devices, "_devices", drivers)
    assert devices.select_device() is drivers[1]


def test_with_no_driver_the_error_says_which_to_install(monkeypatch):
    monkeypatch.setattr("pipeline.runtime.devices._devices", [])
    monkeypatch.setattr("pyopencl.get_platforms", list)
    assert "pocl-opencl-icd" in cli("run", "relu.yaml", "x.npy", status=3).stderr


def test_with_no_room_to_compile_in_the_error_says_so(monkeypatch):
    device = require_pocl()
    monkeypatch.setattr(pocl, "ROOM", 1 << 60)
    assert "TMPDIR" in cli("run", "relu.yaml", "x.npy", "--device", device.index, status=3).stderr


def test_ctrl_c_while_kernels_are_built(folder):
    """A terminal signals the whole process group, and so the driver's linker too, if it has one."""
    path = linker(folder, 'case "$*" in *.pocl*) kill -INT 0;; esac')
    run = [*RUN, "-oy.npy", "--device", require_pocl().index]
    process = start(run, apart(folder, PATH=path), start_new_session=True)
    wait_for(lambda: list(Path("tmp").glob("*.pocl/*")), process)
    os.killpg(process.pid, signal.SIGINT)
    assert finish(process, status=130) == ("", "interrupted\n")
    assert not list(folder.glob("*y.npy*"))


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_stopped_job_keeps_its_finished_lines_and_leaves_no_half_array(folder, stop, status):
    np.lib.format.open_memmap("x.npy", "w+", np.float32, (5_000_000, 3))
    Path("y.npz").write_text("precious")
    process = start([*RUN, "-q", "--batch", 1, "-oy.npy", "-oy.npz", "-oy.jsonl"], {"TMPDIR": folder / "tmp"})
    wait_for(lambda: Path("y.jsonl").exists() and Path("y.jsonl").stat().st_size > 5000, process)
    process.send_signal(stop)
    finish(process, status)
    names = [json.loads(line)["input"] for line in Path("y.jsonl").read_text().splitlines()]
    assert len(names) > 50
    assert names == [f"x.npy[{row}]" for row in range(len(names))]
    assert not Path("y.npy").exists()
    assert Path("y.npz").read_text() == "precious"
    assert stop == signal.SIGKILL or [*folder.glob(".*"), *os.listdir("tmp")] == []


def test_being_killed_while_saving_a_cache_entry_leaves_none(folder):
    script = """
        import os, pathlib
        from pipeline import cache
        os.fsync = lambda file: os.kill(os.getpid(), 9)
        cache.write(pathlib.Path("entry.zip"), {"kernel": b"code"})
    """
    finish(start(script), status=-9)
    assert not Path("entry.zip").exists()


def test_a_full_disk_is_a_clear_error_and_leaves_no_half_file(folder):
    np.save("x.npy", rows(300))
    script = """
        import resource
        from interface_kit import cli
        cli("run", "relu.yaml", "x.npy", "--batch", 1)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, -1))
        for name in ("y.npy", "y.npz", "y.jsonl"):
            print(cli("run", "relu.yaml", "x.npy", "--batch", 1, "-o", name, status=3).stderr.splitlines()[-1])
    """
    out, _ = finish(start(script))
    assert out.splitlines() == [f"error: cannot write y.{suffix}: File too large" for suffix in ("npy", "npz", "jsonl")]
    assert [path.name for path in folder.glob("*y.*")] == ["y.jsonl"]
    assert len(list(map(json.loads, Path("y.jsonl").read_text().splitlines()))) > 10


def test_a_reader_that_leaves_early_does_not_stop_the_saving():
    np.save("x.npy", rows(300))
    process = start([*RUN, "--batch", 1, "-oy.npy"])
    process.stdout.close()
    finish(process)
    assert_array_equal(np.load("y.npy"), np.maximum(rows(300), 0))


def test_a_forked_child_is_told_to_use_spawn_and_harms_nothing():
    script = """
        import os, sys, numpy as np, pipeline
        x = np.float32([[-1, 0, 2]])
        with pipeline.load("relu.yaml") as net:
            net(x)
            if os.fork() == 0:
                for call in (lambda: net(x), lambda: list(net.map([x])), lambda: pipeline.load("relu.yaml")):
                    try:
                        call()
                    except pipeline.DeviceError as error:
                        print("spawn" in str(error))
                sys.exit()
            print(os.wait()[1], net(x).tolist(), pipeline.load("relu.yaml", batch=3)(x).tolist())
    """
    assert finish(start(script))[0].splitlines() == ["True"] * 3 + ["0 [[0.0, 0.0, 2.0]] [[0.0, 0.0, 2.0]]"]


def test_a_terminal_shows_progress_and_is_left_clean(folder):
    np.lib.format.open_memmap("x.npy", "w+", np.float32, (5_000_000, 3))
    ours, theirs = pty.openpty()
    process, screen = start([*RUN, "-q", "--batch", 1], stderr=theirs), bytearray()

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 4096))
        return text in screen

    wait_for(lambda: shows(b" s left"), process)
    process.send_signal(signal.SIGINT)
    finish(process, status=130)
    assert shows(b"\r\x1b[Kinterrupted")
    assert shows(b" of 5,000,000, ")
    os.close(ours)
    os.close(theirs)


def test_calls_and_loads_leak_nothing():
    script = """
        import gc, os, numpy as np, pipeline
        from interface_kit import model

        def growth(step, count):
            sizes = []
            for repeats in (count // 10, count):
                for _ in range(repeats):
                    step()
                gc.collect()
                pages = int(open("/proc/self/statm").read().split()[1])
                sizes.append([pages * os.sysconf("SC_PAGE_SIZE"), len(os.listdir("/proc/self/fd"))])
            print(*np.subtract(sizes[1], sizes[0]))

        wide, x, closed = model([{"dense": {"out": 512}}], [1, 512]), np.ones((1, 512), np.float32), []

        def load(close):
            net = pipeline.load(wide, weights="random")
            net(x)
            if close:
                net.close()
                closed.append(net)

        net, row = pipeline.load("relu.yaml"), np.ones((1, 3), np.float32)
        growth(lambda: net(row), 100_000)
        growth(lambda: load(close=False), 100)
        growth(lambda: load(close=True), 100)
    """
    calls, dropped, closed = (list(map(int, line.split())) for line in finish(start(script))[0].splitlines())
    assert calls[0] < 1 << 20  # 10 bytes a call
    assert max(dropped[0], closed[0]) < 20 << 20  # the weights alone would be 100 MiB
    assert calls[1] == dropped[1] == closed[1] == 0
