"""Build programs for a device, each once."""

import re
import warnings
from functools import lru_cache

import pyopencl as cl

from pipeline.errors import DeviceError
from pipeline.runtime.devices import Device, spare_in_forks

_HIDDEN = "//@ "  # marks PTX instructions that NVIDIA's OpenCL compiler refuses, but its assembler takes


@lru_cache(maxsize=64)
def build(device: Device, source: str) -> cl.Program:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            program = device.build(source, "-w")
            if _HIDDEN in source and _HIDDEN.encode() in (ptx := bytes(program.binaries[0])):
                program = cl.Program(device.context, [device.cl], [reveal(ptx)]).build()
            return program
    except cl.Error as error:
        raise DeviceError(f"{device.name} could not compile the kernels: {error}") from None


spare_in_forks(build)


def reveal(ptx: bytes) -> bytes:
    """A directive belongs in front of the brace that opens its kernel."""
    ptx = re.sub(rb"^(\{$(?:(?!^\}$).)*?)//@ (\.minnctapersm \d+)", rb"\2\n\1", ptx, flags=re.DOTALL | re.MULTILINE)
    return re.sub(rb"\.target sm_90\b", b".target sm_90a", ptx.replace(_HIDDEN.encode(), b""))
