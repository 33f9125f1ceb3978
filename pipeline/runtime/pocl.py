"""What PoCL, the CPU driver, needs so that it never aborts the process, and uses every core.

It aborts when it cannot link a kernel, write to its cache folder, or load what it finds there. So it gets a new,
private folder in each process, and its programs are kept in our checksummed cache instead.
"""

import os
import shutil
import signal
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache as once
from pathlib import Path

import pyopencl as cl

from pipeline.errors import DeviceError
from pipeline.files import cache_folder

PLATFORM = "Portable Computing Language"
ROOM = 32 << 20  # free bytes that compiling a program may need
PREFIX = "opencl-pipeline-"
_WITHOUT_AVX512 = ("haswell", "broadwell", "skylake", "alderlake", "znver1", "znver2", "znver3")  # as LLVM names them

_folder_lock = threading.Lock()


@once
def cpu_flags() -> set[str]:
    flags: set[str] = set()
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        flags.update(next((line for line in lines if line.startswith("flags")), "").split())
    return flags


def vector_width(device: cl.Device) -> int:
    """The floats in the widest register that PoCL compiles for; it reports the widest that the CPU has."""
    if "avx512f" in cpu_flags() and device.version.rpartition("-linux-gnu-")[2] not in _WITHOUT_AVX512:
        return 16
    return 8 if "avx" in cpu_flags() else 4


def unstarted_platforms() -> list[cl.Platform]:
    """To sort several, the loader would ask each for its devices, and PoCL would start without our settings."""
    with _environment({"OCL_ICD_PLATFORM_SORT": "none"}):
        return cl.get_platforms()


def start(platform: cl.Platform) -> list[cl.Device]:
    """PoCL reads its settings and starts its threads when it is first asked for devices."""
    # Otherwise it compiles each kernel again at its first launch, for that launch's sizes, which no binary holds.
    os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
    if sys.platform != "linux":
        with _environment(_cache_setting()), _deaf_to_interrupts():
            return platform.get_devices()
    if not shutil.which("ld") and shutil.which("ld", path=os.defpath):  # some builds link with the system's
        os.environ["PATH"] = os.pathsep.join(filter(None, [os.environ.get("PATH"), os.defpath]))
    cores, before = sorted(os.sched_getaffinity(0)), _threads()
    # By itself, it starts a thread for each of the machine's cores, even those that this process may not use.
    limit = {"POCL_MAX_PTHREAD_COUNT": os.environ.get("POCL_MAX_PTHREAD_COUNT", str(len(cores)))}
    with _environment(_cache_setting() | limit), _deaf_to_interrupts():
        devices = platform.get_devices()
    if "POCL_AFFINITY" not in os.environ and devices:
        _spread(sorted(_threads() - before), cores, devices[0].max_compute_units)
    return devices


def _threads() -> set[int]:
    return set(map(int, os.listdir("/proc/self/task"))) if os.path.isdir("/proc/self/task") else set()


def _spread(threads: list[int], cores: list[int], workers: int) -> None:
    """Give the workers different cores. Linux often wakes two on one core, and leaves them there for a whole call."""
    if workers <= min(len(cores), len(threads)) and len(threads) <= workers + 1:  # one more may run callbacks
        for number, thread in enumerate(threads):
            with suppress(OSError):
                os.sched_setaffinity(thread, cores[number % workers :: workers])


@contextmanager
def building() -> Iterator[None]:
    if sys.platform != "win32" and not ((folder := _own_folder()) and _has_room(folder)):
        raise DeviceError(f"the CPU driver needs {ROOM >> 20} MB free to compile in: set TMPDIR to such a folder")
    with _folder_lock, _deaf_to_interrupts():
        yield


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    """Child processes must not inherit these."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    """Ctrl-C goes to the whole process group, and PoCL aborts if its linker dies.

    The threads and linkers that PoCL starts here inherit the blocked signals.
    """
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _cache_setting() -> dict[str, str]:
    return {"POCL_CACHE_DIR": str(folder)} if sys.platform != "win32" and (folder := _own_folder()) else {}


def _has_room(folder: Path) -> bool:
    try:
        status = os.statvfs(folder)
    except OSError:
        return False
    return status.f_bavail * status.f_frsize >= ROOM and not status.f_flag & getattr(os, "ST_NOEXEC", 0)


def _lock(folder: Path) -> int:
    """Mark a folder as in use for as long as the descriptor is open."""
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


@once
def _own_folder() -> Path | None:
    for find_parent in (tempfile.gettempdir, cache_folder, lambda: "/dev/shm"):
        with suppress(OSError):
            parent = Path(find_parent())
            parent.mkdir(parents=True, exist_ok=True)
            for left in parent.glob(PREFIX + "*.pocl"):  # by processes that were killed
                with suppress(OSError):
                    if left.stat().st_mtime < time.time() - 60:
                        os.close(_lock(left))
                        shutil.rmtree(left)
            if _has_room(parent):
                folder = Path(tempfile.mkdtemp(".pocl", PREFIX, parent))
                _lock(folder)
                # At exit, after the later finalizers that wait for queues.
                weakref.finalize(_own_folder, _remove, folder, os.getpid())
                return folder
    return None


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
