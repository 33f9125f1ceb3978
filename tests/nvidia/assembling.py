"""Compile OpenCL C for an H100 without one: clang makes PTX, and ptxas checks and assembles it."""

import re
import shutil
import subprocess

from pipeline.operators.target import Target
from pipeline.runtime.programs import reveal

H100 = Target("gpu", 132, 1024, 226 * 1024, 2**34, 2**36, features=frozenset({"ptx", "wgmma", "resident"}))
CLANG = shutil.which("clang-15") or shutil.which("clang")
PTXAS = shutil.which("ptxas")

# What the driver's own library would define: on the GPU, and on any processor.
ON_THE_GPU = """
#define asm __asm__
#define get_local_id(axis) __nvvm_read_ptx_sreg_tid_x()
#define get_group_id(axis) __nvvm_read_ptx_sreg_ctaid_x()
#define get_num_groups(axis) __nvvm_read_ptx_sreg_nctaid_x()
#define barrier(flags) __syncthreads()
#define atomic_inc(counter) __sync_fetch_and_add(counter, 1)
#define atomic_sub(counter, count) __sync_fetch_and_sub(counter, count)
#define atomic_xchg(counter, count) __sync_swap(counter, count)
#define sqrt(x) (x)
"""
BUILT_INS = """
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))
#define vload_half(offset, pointer) ((float)*(const private _Float16 *)(pointer))
#define vstore_half_rte(x, offset, pointer) (*(private _Float16 *)(pointer) = (x))
"""
BUILT_INS += "".join(
    f"#define vload{n}(offset, p) _Generic(*(p), float: (float{n})({lanes}), ushort: (ushort{n})({lanes}))\n"
    f"#define vstore{n}(x, offset, p) ({', '.join(f'(p)[{i}] = (x).s{i}' for i in range(n))})\n"
    for n in (2, 4, 8)
    for lanes in [", ".join(f"(p)[{i}]" for i in range(n))]
)


def to_ptx(source):
    command = [CLANG, "-x", "cl", "-cl-std=CL1.2", "-Xclang", "-finclude-default-header", "-O3", "-w", "-S", "-o", "-"]
    command += ["-target", "nvptx64-nvidia-nvcl", "-march=sm_80", "-"]
    result = subprocess.run(command, input=(ON_THE_GPU + BUILT_INS + source).encode(), capture_output=True)
    assert result.returncode == 0, result.stderr.decode()[:3000]
    ptx = re.sub(rb"\.version \S+", b".version 8.0", result.stdout).replace(b".target sm_80", b".target sm_90")
    # clang drops the work-group's size, which the driver keeps.
    sizes = {name: size for size, name in re.findall(r"group_size\((\d+), 1, 1\)\)\)\nkernel void (\w+)", source)}
    for name, size in sizes.items():
        ptx = re.sub(rf"(\.entry {name}\([^)]*\)\n)".encode(), rf"\1.reqntid {size}, 1, 1\n".encode(), ptx)
    return reveal(ptx)


def assemble(ptx, folder):
    """ptxas's report."""
    (folder / "kernels.ptx").write_bytes(ptx)
    command = [PTXAS, "-v", "-arch=sm_90a", "kernels.ptx", "-o", "kernels.cubin"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[:3000]
    return result.stderr
