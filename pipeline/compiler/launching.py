"""How a list of bodies is launched: each as a kernel of its own, or all from one resident kernel."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.operators.body import Body
from pipeline.operators.sources import kernel_name, resident_case, resident_kernel, single_kernels
from pipeline.operators.target import Target

_RECORD_HEAD = 3  # numbers before the tensors


@dataclass(frozen=True)
class Launches:
    bodies: Sequence[Body]
    target: Target
    source: str
    cases: tuple[int, ...] = ()  # for a resident kernel, the case of its switch that runs each body


def table_shape(bodies: Sequence[Body]) -> tuple[int, int]:
    """See `kernels/launch/record.cl`."""
    return len(bodies), _RECORD_HEAD + 2 * max(len(body.arguments) for body in bodies)


def for_preparing(bodies: Sequence[Body], target: Target) -> Launches:
    """The kernels are in a fixed order, so that most models share this program and find it compiled."""
    return Launches(bodies, target, single_kernels(sorted(bodies, key=kernel_name), target))


def for_running(bodies: Sequence[Body], buffers: int, target: Target) -> Launches:
    if not _runs_resident(bodies, buffers, target):
        return Launches(bodies, target, single_kernels(bodies, target))
    distinct = {resident_case(body): body for body in bodies}
    numbers = {case: number for number, case in enumerate(distinct)}
    source = resident_kernel(list(distinct.values()), buffers, table_shape(bodies), target)
    return Launches(bodies, target, source, tuple(numbers[resident_case(body)] for body in bodies))


def _runs_resident(bodies: Sequence[Body], buffers: int, target: Target) -> bool:
    if not target.has_resident_groups:
        return "resident" in target.features
    records, length = table_shape(bodies)  # a GPU keeps the table in local memory too
    return 8 * (records * length + buffers) + max(body.local_bytes for body in bodies) <= target.local_bytes
