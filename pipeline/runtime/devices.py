"""Find the OpenCL devices, and choose one."""

import ctypes
import hashlib
import os
import re
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

import pyopencl as opencl

from pipeline import cache
from pipeline.errors import DeviceError, UsageError
from pipeline.files import cache_folder
from pipeline.runtime import pocl

DRIVERS = {
    "linux": "Install your GPU vendor's OpenCL driver, or PoCL for the CPU: `sudo apt install pocl-opencl-icd`.",
    "win32": "Install your GPU vendor's graphics driver, or the Intel CPU Runtime for OpenCL.",
    "darwin": "Install PoCL for the CPU: `conda install -c conda-forge pocl pyopencl`.",
}

_lock = threading.Lock()
_devices: list["Device"] = []
_owners: weakref.WeakSet[object] = weakref.WeakSet()
_forked = False


def _note_fork() -> None:
    global _forked
    _forked = bool(_devices)
    for owner in (*_devices, *_owners):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))


def spare_in_forks(owner: object) -> None:
    """A forked child never frees this object, even as it exits: its handles are the parent's, on the same GPU."""
    _owners.add(owner)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def forked() -> bool:
    """Whether this process is a copy of one that had started the drivers. Their threads are not copied."""
    return _forked


def refuse_fork() -> None:
    if _forked:
        raise DeviceError(
            "OpenCL cannot be used in a process forked from one that already uses it. "
            'Start workers with spawn: multiprocessing.get_context("spawn")'
        )


class Device:
    """One OpenCL device, and the context that every pipeline on it shares."""

    def __init__(self, cl: opencl.Device, index: int = 0) -> None:
        self.cl, self.index = cl, index
        self.name = cl.name.strip()
        self.kind = "cpu" if cl.type & opencl.device_type.CPU and not cl.type & opencl.device_type.GPU else "gpu"
        self.driver = f"{cl.platform.name.strip()} {cl.driver_version}"
        self.is_pocl = cl.platform.name == pocl.PLATFORM
        self._context: opencl.Context | None = None
        self._is_awake = False

    def __repr__(self) -> str:
        return f"{self.index}: {self.name} ({self.kind})"

    @property
    def context(self) -> opencl.Context:
        refuse_fork()
        with _lock:
            if self._context is None:
                try:
                    self._context = opencl.Context([self.cl])
                except opencl.Error as error:
                    raise DeviceError(f"cannot use {self.name}: {error}") from None
            return self._context

    def build(self, source: str, options: str = "") -> opencl.Program:
        """Compile a program, or take it from the cache. Raises pyopencl's errors."""
        context = self.context
        if self.cl.platform.name.startswith(("NVIDIA", "Apple", "Oclgrind")):  # these cache, or gain nothing by it
            return opencl.Program(context, source).build(options)
        key = "\0".join([self.name, self.driver, self.cl.version, options, source])
        entry = cache_folder() / "binaries" / f"{hashlib.sha256(key.encode()).hexdigest()}.zip"
        stored = cache.read(entry)
        with pocl.building() if self.is_pocl else nullcontext():
            with suppress(KeyError, opencl.Error):
                return opencl.Program(context, [self.cl], [stored["binary"]]).build(options)
            program = opencl.Program(context, source).build(options)
            [binary] = program.binaries  # PoCL makes the machine code now
        cache.write(entry, {"binary": binary})
        cache.trim(entry.parent)
        return program

    def wake_compiler(self) -> None:
        """PoCL's takes a second to start, which can pass while a model is lowered."""

        def compile_nothing() -> None:
            with suppress(DeviceError, opencl.Error), pocl.building():  # the real build reports any fault
                opencl.Program(self.context, "kernel void nothing() {}").build()

        if self.is_pocl and not self._is_awake:
            self._is_awake = True
            threading.Thread(target=compile_nothing).start()

    @contextmanager
    def naming_failures(self) -> Iterator[None]:
        try:
            yield
        except opencl.Error as error:
            raise DeviceError(f"{self.name} failed: {error}") from None


def list_devices() -> list[Device]:
    refuse_fork()
    with _lock:
        if not _devices:
            found: list[opencl.Device] = []
            with suppress(opencl.Error):  # having no platform is an error to OpenCL
                for platform in pocl.unstarted_platforms():
                    with suppress(opencl.Error):
                        found += pocl.start(platform) if platform.name == pocl.PLATFORM else platform.get_devices()
            # A driver that is registered twice lists its devices twice.
            usable = [device for device in dict.fromkeys(found) if device.available and device.compiler_available]
            usable.sort(key=lambda device: not device.type & opencl.device_type.GPU)
            _devices.extend(Device(device, index) for index, device in enumerate(usable))
        return list(_devices)


def select_device(spec: "str | int | Device | None" = None) -> Device:
    """`spec` is "cpu", "gpu", an index or part of a name. Of several that match, the strongest GPU wins."""
    if isinstance(spec, Device):
        return spec
    if isinstance(spec, bool) or not isinstance(spec, str | int | None):
        raise UsageError(f'device must be "cpu", "gpu", an index or part of a name, not {spec!r}')
    devices = list_devices()
    if not devices:
        raise DeviceError(f"no OpenCL device was found. {DRIVERS.get(sys.platform, DRIVERS['linux'])}")
    text = "" if spec is None else str(spec).strip().lower()
    if text in ("cpu", "gpu"):
        matches = [device for device in devices if device.kind == text]
    elif isinstance(spec, int) or (text.isdecimal() and len(text) < 3):  # "4090" is part of a name
        matches = [device for device in devices if device.index == int(text)]
    else:
        matches = [device for device in devices if text in f"{device.name} {device.driver}".lower()]
    if not matches:
        advice = "\nA GPU needs its vendor's OpenCL driver." if text == "gpu" else ""
        raise DeviceError(f"there is no device {spec!r}. Found:" + "".join(f"\n  {each}" for each in devices) + advice)
    return max(matches, key=_strength)


def _strength(device: Device) -> tuple[bool, bool, int, list[int]]:
    """Of two drivers for one device, such as pip's PoCL and the system's, the newer wins."""
    cl = device.cl
    speed, version = cl.max_compute_units * cl.max_clock_frequency, map(int, re.findall(r"\d+", cl.driver_version))
    return device.kind == "gpu", not cl.host_unified_memory, speed, list(version)
