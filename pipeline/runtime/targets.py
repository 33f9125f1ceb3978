"""Describe a real device to the compiler."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TypeVar

import pyopencl as cl

from pipeline.errors import DeviceError
from pipeline.operators.target import Feature, Target
from pipeline.runtime import pocl
from pipeline.runtime.devices import Device

# NVIDIA's driver reports 48 KB of local memory, but a kernel may declare what its generation really has.
_NVIDIA_LOCAL_KILOBYTES = {(9, 0): 226}
T = TypeVar("T")


class GroupTooLarge(DeviceError):
    limit: int


@cache
def describe(device: Device) -> Target:
    info = device.cl
    limits = {
        "units": info.max_compute_units,
        "max_group": min(info.max_work_group_size, info.max_work_item_sizes[0]),
        "local_bytes": info.local_mem_size - 256,  # a wrapper takes a little
        "max_allocation": info.max_mem_alloc_size,
        "memory_bytes": info.global_mem_size,
    }
    features: set[Feature] = set()
    if device.kind == "cpu":
        width, flags = min(16, max(4, info.native_vector_width_float)), pocl.cpu_flags()
        if device.is_pocl:
            width = pocl.vector_width(info)
            features |= {"clang", "resident"}
            features |= {"f16c"} if "f16c" in flags else set()
            features |= {"avx2"} if "avx2" in flags else set()
            features |= {"avx512"} if "avx512dq" in flags and width == 16 else set()
            features |= {"bf16_dot"} if "avx512_bf16" in flags and width == 16 else set()
        registers = 16 if "sse2" in flags and width < 16 else 32
        return Target("cpu", **limits, vector_width=width, registers=registers, features=frozenset(features))
    if info.host_unified_memory:  # Mali and Adreno allow less than they report for a kernel with many registers
        limits["max_group"] = min(limits["max_group"], 64)
    if capability(device) >= (8, 0):
        features |= {"ptx", "resident"}
    if capability(device) == (9, 0):
        features |= {"wgmma"}
    if kilobytes := _NVIDIA_LOCAL_KILOBYTES.get(capability(device)):
        limits["local_bytes"] = kilobytes * 1024
    return Target("gpu", **limits, features=frozenset(features))


def require_group(device: Device, kernel: cl.Kernel, threads: int) -> None:
    """A kernel with many registers may allow smaller work-groups than its device does."""
    limit = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device.cl)
    if limit < threads and capability(device) < (8, 0):  # there, kernels are compiled to fit the size they require
        error = GroupTooLarge(f"a kernel needs work-groups of {threads}, but {device.name} allows it {limit}")
        error.limit = limit
        raise error


def within_limits(device: Device, attempt: Callable[[Target], T]) -> T:
    """`attempt` lowers and builds. It is repeated for the limits that are only known once kernels are built."""
    target = describe(device)
    while True:
        try:
            return attempt(target)
        except GroupTooLarge as error:
            if not 0 < error.limit < target.max_group:
                raise
            target = replace(target, max_group=error.limit)


def capability(device: Device) -> tuple[int, int]:
    """An NVIDIA device's compute capability; (0, 0) for any other."""
    info: cl.Device = device.cl
    if "cl_nv_device_attribute_query" not in info.extensions:
        return 0, 0
    return info.compute_capability_major_nv, info.compute_capability_minor_nv
