"""Run NVIDIA's kernels without the GPU: clang compiles them for the CPU, and emulator.c stands in for `ptx.cl`.

The rest of the runtime is the real one, on a device whose buffers are the host's memory.
"""

import ctypes
import re
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np

from pipeline.operators.sources import kernel_name, single_kernels
from pipeline.operators.tensor import ITEM_BYTES
from pipeline.runtime import executable, preparation
from pipeline.runtime.launchers import resident_table
from tests.engine.harness import GUARD_BYTES
from tests.nvidia.assembling import BUILT_INS, CLANG, H100

HOST = """
#define get_local_id(axis) fresh_local_id()
#define get_group_id(axis) current_group()
#define get_num_groups(axis) group_count()
#define barrier(flags) meet_all()
#define atomic_sub(counter, count) (*(counter) -= (count))
#define atomic_xchg(counter, count) (*(counter) = (count))
#define convert_ushort(x) ((ushort)(x))
#define convert_uint(x) ((uint)(x))
#define sqrt(x) EACH(x, __builtin_sqrtf(lanes[i]))
#define log(x) EACH(x, __builtin_logf(lanes[i]))
#define pow(x, y) EACH(x, __builtin_powf(lanes[i], ((const float *)&y)[i]))
#define EACH(x, value) ({ __typeof__((x) + 0.0f) all = (x); float *lanes = (float *)&all; \\
    for (int i = 0; i < sizeof all / 4; i++) lanes[i] = value; all; })
#define AWAIT_COPIES await_copies
#define AWAIT_PRODUCTS await_products
#define PIN_FLOAT(x)
#define PIN_WORD(x)
#define PIN_ADDRESS(x)
enum { f16, bf16, tf32 };
uint fresh_local_id(void), current_group(void), group_count(void);
void meet_all(void), await_copies(uint), await_products(uint);
void start_product(float *, int, int, const uint *, ulong, ulong, int);
local uint4 *local_start(void);
"""


def for_the_host(source):
    def product(match):
        left = "0, a" if "ulong a" in match[1] else "a, 0"
        return f"{match[1]} {{ start_product(sums, {match[2]}, {match[3]}, {left}, b, adds); }}"

    def declaration(match):
        return match[1] + ";" if "asm" in match[2] else match[0]

    source = re.sub(
        r"(?ms)^(INLINE void \w+\([^\n]*\)) \{\n[^\n]*\n[^\n]*m64n(\d+)k\d+\.f32\.(\w+).*?^\}", product, source
    )
    source = re.sub(r"(?m)^INLINE (.*?\)) (\{.*\}$|\{$(?s:.*?)^\})", declaration, source)
    source = re.sub(r"(?m)^#define .*asm.*|^ *asm volatile.*|^__attribute__\(\(reqd.*", "", source)
    source = re.sub(r"local uint4 scratch\[.*", "local uint4 *scratch = local_start();", source)
    source = source.replace("(uint)(size_t)pointer", "(size_t)pointer - (size_t)local_start()")
    return re.sub(r"kernel void (?!resident)", "void ", source)  # only a kernel may declare local variables


def entry(body):
    """A function that takes the kernel's arguments as an array."""
    values = [f"(global uchar *)values[{number}], 0" for number in range(len(body.arguments))]
    values += [f"values[{len(body.arguments) + axis}]" for axis in range(1 + 2 * body.generic)]
    return f"void enter_{kernel_name(body)}(const ulong *values) {{ {kernel_name(body)}({', '.join(values)}); }}\n"


def _library(source, *flags, mode=ctypes.DEFAULT_MODE):
    with tempfile.TemporaryDirectory() as folder:
        command = [CLANG, *flags, "-march=native", "-w", "-fPIC", "-shared", "-o", f"{folder}/a.so", "-", "-lm"]
        result = subprocess.run(command, input=source, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr[:3000]
        return ctypes.CDLL(f"{folder}/a.so", mode)


@cache
def _emulator():
    source = Path(__file__).with_name("emulator.c").read_text()
    library = _library(source, "-x", "c", "-O2", "-U_FORTIFY_SOURCE", mode=ctypes.RTLD_GLOBAL)
    library.launch.restype = ctypes.c_char_p
    return library


@cache
def _kernels(source):
    _emulator()
    flags = ["-x", "cl", "-cl-std=CL1.2", "-O1", "-fno-unroll-loops", "-fsanitize=alignment", "-fsanitize-trap=all"]
    flags += ["-fsanitize-coverage=func,trace-loads,trace-stores"]
    return _library(BUILT_INS + HOST + source, *flags)


class Emulated:
    """Takes the place of every launcher. A part always runs as separate kernels, which may touch only their own."""

    def __init__(self, launches, buffers):
        bodies, target = launches.bodies, launches.target
        self._launches, self._bodies, self._buffers, self._target = launches, bodies, buffers, target
        self._counters = np.zeros(96, np.uint32)
        distinct = sorted({kernel_name(body): body for body in bodies}.values(), key=kernel_name)
        self._kernels = _kernels(for_the_host(single_kernels(distinct, target)) + "".join(map(entry, distinct)))

    def enqueue(self, queue, part=None):
        if part is None and self._launches.cases:
            queue.finish()
            self._run_resident()
        else:
            for body in self._bodies if part is None else self._bodies[part.start : part.stop]:
                self.launch(queue, body)
        return []

    def _run_resident(self):
        """The first work-group draws every tile, and the second finds none left."""
        source, table = self._launches.source, resident_table(self._launches, self._buffers)
        arrays = [self._counters, table, *(buffer.hostbuf for buffer in self._buffers.slots)]
        given = [f"(global void *)values[{number}]" for number in range(len(arrays))]
        given[2:2] = "0", str(len(table))
        source = for_the_host(source) + f"void enter(const ulong *values) {{ resident({', '.join(given)}); }}\n"
        extents = np.array([(array.ctypes.data, array.nbytes) for array in arrays], np.uint64)
        _emulator().allow(extents.ctypes, len(extents))
        values, local_bytes = extents[:, 0].copy(), max(body.local_bytes for body in self._bodies)
        fault = _emulator().launch(_kernels(source).enter, values.ctypes, 2, self._target.group, local_bytes)
        assert not fault, f"the resident kernel: {fault.decode()}"
        assert not self._counters.any(), "the resident kernel left its counters set"

    def launch(self, queue, body):
        queue.finish()
        tensors = [argument.tensor for argument in body.arguments]
        starts = [self._start(tensor.storage) for tensor in tensors]
        extents = np.array([starts, [tensor.storage.size for tensor in tensors]], np.uint64).T.copy()
        _emulator().allow(extents.ctypes, len(extents))
        addresses = [start + x.offset * ITEM_BYTES[x.dtype] for start, x in zip(starts, tensors, strict=True)]
        values = np.array([*addresses, body.tiles % 2, *body.extent], np.uint64)
        function = getattr(self._kernels, f"enter_{kernel_name(body)}")
        fault = _emulator().launch(function, values.ctypes, body.tiles, body.threads, body.local_bytes)
        assert not fault, f"{body.name}: {fault.decode()}"

    def _start(self, storage):
        buffer, offset = self._buffers.find(storage)
        return buffer.hostbuf.ctypes.data + offset


@contextmanager
def emulated():
    """Gives the target to lower for."""
    with (
        patch.object(executable, "launcher", Emulated),
        patch.object(preparation, "Once", Emulated),
    ):
        yield replace(H100, guard_bytes=GUARD_BYTES)
