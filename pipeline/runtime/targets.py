"""Describe a real device to the compiler."""

from functools import cache

import pyopencl as cl

from pipeline.operators.target import Feature, Target
from pipeline.runtime import pocl
from pipeline.runtime.devices import Device

# NVIDIA's driver reports 48 KB of local memory, but a kernel may declare what its generation really has.
_NVIDIA_LOCAL_KILOBYTES = {(9, 0): 226}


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


def capability(device: Device) -> tuple[int, int]:
    """An NVIDIA device's compute capability; (0, 0) for any other."""
    info: cl.Device = device.cl
    if "cl_nv_device_attribute_query" not in info.extensions:
        return 0, 0
    return info.compute_capability_major_nv, info.compute_capability_minor_nv
