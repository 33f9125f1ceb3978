"""Whole OpenCL programs: bodies, the functions they call, and the kernels that wrap them."""

from collections.abc import Iterable, Sequence

from pipeline.operators.body import Body, Pair
from pipeline.operators.target import Target
from pipeline.operators.templates import library, render


def kernel_name(body: Body) -> str:
    """A body's source may be silent about its grid, but its wrapper is not."""
    return "_".join([body.name, *map(str, body.tile), *map(str, () if body.generic else body.extent)])


def resident_case(body: Body) -> tuple[str, Pair, Pair]:
    """Each case of a resident kernel holds its grid, even if the body is generic."""
    return body.name, body.tile, body.extent


def single_kernels(bodies: Sequence[Body], target: Target) -> str:
    distinct = {kernel_name(body): body for body in bodies}
    kernels = [
        render("launch/single.cl", body=body, name=name, target=target, alignment=_alignment(target))
        for name, body in distinct.items()
    ]
    return _program(bodies, kernels, target, resident=False)


def resident_kernel(bodies: Sequence[Body], buffers: int, table: tuple[int, ...], target: Target) -> str:
    """`bodies` are one of each case, in the order by which the table numbers them. `table` is its shape."""
    kernel = render(
        f"launch/resident_{'cpu' if target.is_cpu else 'gpu'}.cl",
        bodies=bodies,
        buffers=buffers,
        record_length=table[1],
        table_length=table[0] * table[1],
        local_bytes=max(body.local_bytes for body in bodies),
        target=target,
    )
    return _program(bodies, [kernel], target, resident=True)


def _alignment(target: Target) -> int:
    return 1024 if "wgmma" in target.features else 128


def _with_parts(body: Body) -> list[Body]:
    return [*(each for part in body.parts for each in _with_parts(part)), body]


def _program(bodies: Iterable[Body], kernels: list[str], target: Target, resident: bool) -> str:
    sources = {part.name: part.source for body in bodies for part in _with_parts(body)}.values()
    waiting = render("launch/waiting.cl", resident=resident) if target.has_resident_groups else ""
    return "\n".join([library(sources, target), waiting, *sources, *kernels])
