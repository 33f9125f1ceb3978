"""What PoCL, the CPU driver, needs so that it never aborts the process.

It aborts when it cannot link a kernel, write to its cache folder, or load what it finds there. So it gets a new,
private folder in each process, which is filled from our checksummed cache and saved back to it.
"""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache as once
from pathlib import Path

import pyopencl as cl

from pipeline import cache
from pipeline.errors import DeviceError
from pipeline.files import cache_folder

PLATFORM = "Portable Computing Language"
BUNDLED = "3.0-rc2"  # the driver version of the build that pyopencl's `pocl` extra installs
ROOM = 32 << 20  # free bytes that compiling a program may need
PREFIX = "opencl-pipeline-"

# LLVM's names for generations of x86, best first, with the flags of /proc/cpuinfo that each one counts on.
_HASWELL = {"avx2", "fma", "f16c", "bmi1", "bmi2", "movbe"}
GENERATIONS = {
    b"skylake-avx512": _HASWELL | {"avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl"},
    b"haswell": _HASWELL,
    b"x86-64": set(),
}
_WITHOUT_AVX512 = ("haswell", "broadwell", "skylake", "alderlake", "znver1", "znver2", "znver3")
_TRIPLE_OFFSET, _CPU_OFFSET = 632, 640  # of two `char *` in the bundled build's device structure


@once
def cpu_flags() -> set[str]:
    flags: set[str] = set()
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        flags.update(next((line for line in lines if line.startswith("flags")), "").split())
    return flags


def cpu_generation() -> bytes:
    return next(name for name, needed in GENERATIONS.items() if needed <= cpu_flags())


def _cpu_name(device: cl.Device) -> str:
    return device.version.rpartition("-linux-gnu-")[2]


def vector_width(device: cl.Device) -> int:
    """The floats in the widest register that PoCL compiles for; it reports the widest that the CPU has."""
    if "avx512f" in cpu_flags() and (device.driver_version == BUNDLED or _cpu_name(device) not in _WITHOUT_AVX512):
        return 16
    return 8 if "avx" in cpu_flags() else 4


def name_unknown_cpu(device: cl.Device) -> None:
    """Let the bundled build compile on a CPU that is newer than its LLVM 14.

    It calls such a CPU "generic", which its own compiler then refuses, or takes it for an older one without AVX-512,
    while its library passes vectors in AVX-512's registers. No setting overrides that. So the name is replaced in its
    device structure: in that one build, and only when both fields hold what they should.
    """
    name = _cpu_name(device)
    mistaken = name == "generic" or (name in _WITHOUT_AVX512 and "avx512f" in cpu_flags())
    if device.driver_version != BUNDLED or not mistaken:
        return

    def holds(offset: int, text: bytes) -> bool:
        address = ctypes.c_size_t.from_address(device.int_ptr + offset).value
        try:
            with open("/proc/self/mem", "rb") as memory:  # a wrong address is then an error, not a crash
                return os.pread(memory.fileno(), len(text) + 1, address) == text + b"\0"
        except (OSError, OverflowError):
            return False

    if holds(_TRIPLE_OFFSET, b"x86_64-unknown-linux-gnu") and holds(_CPU_OFFSET, name.encode()):
        strdup = ctypes.CDLL(None).strdup  # the driver outlives Python's objects
        strdup.restype = ctypes.c_void_p
        ctypes.c_void_p.from_address(device.int_ptr + _CPU_OFFSET).value = strdup(cpu_generation())


@once
def require_linker(driver_version: str) -> None:
    """PoCL links each kernel with the system's `ld`. Packaged builds depend on it; the bundled one cannot."""
    if not shutil.which("ld") and shutil.which("ld", path=os.defpath):
        os.environ["PATH"] = os.pathsep.join(filter(None, [os.environ.get("PATH"), os.defpath]))
    if driver_version != BUNDLED:
        return
    folders = [f"-L{folder}" for folder in Path("/usr").glob("lib*/gcc/*/*")]
    try:
        command = ["ld", "-shared", "-o", os.devnull, *folders, "-lgcc", "-lgcc_s", "-lc"]
        subprocess.run(command, check=True, capture_output=True, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        cause = getattr(error, "stderr", "").strip() or "`ld` was not found"
        raise DeviceError(
            f"the CPU driver, PoCL, needs a linker and the C development libraries ({cause}). Install them:\n"
            "  Debian, Ubuntu:  sudo apt install gcc libc6-dev\n"
            "  Fedora, RHEL:    sudo dnf install gcc glibc-devel"
        ) from None


@contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    """Ctrl-C goes to the whole process group, and PoCL aborts if its linker dies.

    The threads that PoCL starts here inherit the blocked signals, and so does each linker that they start.
    """
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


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


def _private_folder() -> Path | None:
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
                return folder
    return None


class Workshop:
    """The private folder. In it PoCL makes `??/HASH/` for each program, and adds a kernel at its first launch."""

    def __init__(self) -> None:
        self.folder = None if sys.platform == "win32" else _private_folder()
        self.kept = Path(os.environ.get("POCL_CACHE_DIR") or cache_folder()) / f"pocl-{cpu_generation().decode()}"
        self._programs: dict[Path, tuple[set[Path], set[str]]] = {}  # entry → its folders, the files it has on disk
        self._recent: set[Path] = set()
        self._written = False
        self._lock = threading.RLock()
        weakref.finalize(self, self._close, os.getpid())  # at exit, after the finalizers that wait for queues

    @contextmanager
    def offered(self) -> Iterator[None]:
        """PoCL reads the variable once, when it is first asked for devices. Child processes must not inherit it."""
        before = os.environ.get("POCL_CACHE_DIR")
        if self.folder:
            os.environ["POCL_CACHE_DIR"] = str(self.folder)
        try:
            with _deaf_to_interrupts():
                yield
        finally:
            os.environ.pop("POCL_CACHE_DIR", None)
            if before is not None:
                os.environ["POCL_CACHE_DIR"] = before

    def build(self, key: str, build: Callable[[], cl.Program]) -> cl.Program:
        if sys.platform == "win32":
            return build()
        if self.folder is None or not _has_room(self.folder):
            raise DeviceError(f"the CPU driver needs {ROOM >> 20} MB free to compile in: set TMPDIR to such a folder")
        entry = self.kept / f"{key}.zip"
        with self._lock:
            self._recent.add(entry)
            if entry in self._programs:
                return build()
            before = set(self.folder.glob("??/*"))
            files = cache.read(entry)
            for name, data in files.items():
                path = self.folder / name
                if ".." not in path.parts and path.is_relative_to(self.folder) and not path.exists():
                    with suppress(OSError):
                        path.parent.mkdir(parents=True, exist_ok=True)
                        (self.folder / "partial").write_bytes(data)
                        (self.folder / "partial").replace(path)
            program = build()
            self._programs[entry] = set(self.folder.glob("??/*")) - before, set(files)
            return program

    def save(self, everything: bool = False) -> None:
        """Keep the kernels launched so far: of the programs built since the last call, or of all."""
        with self._lock, suppress(OSError):
            entries, self._recent = list(self._programs.keys() if everything else self._recent), set()
            for entry in entries:
                folders, saved = self._programs.get(entry, ((), set()))
                found = (path for folder in folders for kind in ("program.bc", "*.so") for path in folder.rglob(kind))
                paths = {"/".join(path.parts[len(Path(self.folder or "").parts) :]): path for path in found}
                if paths.keys() - saved:
                    cache.write(entry, {name: path.read_bytes() for name, path in paths.items()})
                    saved.update(paths)
                    self._written = True

    def _close(self, owner: int) -> None:
        if self.folder and os.getpid() == owner:
            self.save(everything=True)
            if self._written:
                cache.trim(self.kept)
            shutil.rmtree(self.folder, ignore_errors=True)


workshop = once(Workshop)
