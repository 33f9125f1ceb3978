"""What lowering needs to know about a device. It is plain data, so any machine can lower for any device."""

from dataclasses import dataclass, replace
from typing import Literal

Feature = Literal[
    "clang",  # the compiler takes clang's attributes and builtins
    "f16c",  # x86's conversions between half and float vectors
    "avx2",  # x86's permutation of a vector's lanes
    "avx512",  # x86's instructions that split and scale floats
    "bf16_dot",  # x86's vdpbf16ps
    "ptx",  # inline PTX, with the tensor-core instructions of compute capability 8.0
    "wgmma",  # Hopper's warp-group products
    "resident",  # work-groups can wait for each other's results inside one kernel
]


@dataclass(frozen=True)
class Target:
    style: Literal["cpu", "gpu"]  # one work-item to a group with wide vectors, or many with narrow ones
    units: int  # cores or multiprocessors
    max_group: int = 256
    local_bytes: int = 32 * 1024
    max_allocation: int = 2**30
    memory_bytes: int = 2**32
    vector_width: int = 4  # floats in a register
    registers: int = 32  # vector registers, on a CPU
    features: frozenset[Feature] = frozenset()
    fixed_group: int = 0  # the work-group size, where a kernel that bodies share dictates it
    guard_bytes: int = 0  # unused space around each tensor, for tests that look for stray writes

    @property
    def is_cpu(self) -> bool:
        return self.style == "cpu"

    @property
    def group(self) -> int:
        """The usual work-group size: a power of two, unless it is fixed."""
        return 1 if self.is_cpu else self.fixed_group or min(256, 1 << self.max_group.bit_length() - 1)

    @property
    def has_resident_groups(self) -> bool:
        """Whether it is a GPU that runs everything from one kernel, where nothing hides a wait for memory."""
        return not self.is_cpu and "resident" in self.features

    def pairs_up(self, dtype: str) -> bool:
        """Whether the device has NVIDIA's instructions for pairs and matrices of this type."""
        return "ptx" in self.features and dtype in ("f16", "bf16")

    def multiplies(self, dtype: str) -> bool:
        """Whether a CPU has an instruction for products of this 16-bit type. If not, it widens them first."""
        return dtype == "bf16" and "bf16_dot" in self.features

    def portable(self) -> "Target":
        """Without vendor instructions. A CPU stays resident, since that takes only standard atomics."""
        return replace(self, features=self.features & {"clang", "resident"} if self.is_cpu else frozenset())
