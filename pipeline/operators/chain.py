"""Running several bodies strip by strip in one kernel, so that the tensors between them stay in local memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pipeline.layers.kind import Shape
from pipeline.layers.window import Window
from pipeline.operators.body import Body, BodyWriter
from pipeline.operators.target import Target
from pipeline.operators.tensor import ITEM_BYTES, Storage, Tensor, coalesce, divide_up, round_up


@dataclass(frozen=True)
class Stage:
    """A body whose rows fall into `lines` equal lines for each image. Its result is `link`, unless it is the last."""

    body: Body
    lines: int
    link: Tensor | None = None
    line_stride: int = 0  # elements from one line of the link to the next
    window: Window | None = None  # the lines of the stage before that one of its lines reads, if not just its own
    slab: int = 0  # the channels that one call computes, if not all


def lines_read(window: Window | None, lines: int, available: int) -> int:
    return lines if window is None else min(available, (lines - 1) * window.stride[0] + window.span(0))


def in_scratch(tensor: Tensor, elements: int) -> Tensor:
    """The same view over local memory that holds only `elements` of it: the chain slides it along."""
    return replace(
        tensor, storage=Storage(tensor.storage.name, "scratch", round_up(elements * ITEM_BYTES[tensor.dtype], 128))
    )


def pixel_stride(target: Target, channels: int, dtype: str) -> int:
    """An odd number of 16-byte pieces puts 8 neighbouring pixels in different banks of the local memory."""
    return (channels // 8 | 1) * 8 if target.pairs_up(dtype) and channels % 8 == 0 else channels


def image_link(target: Target, name: str, shape: Shape, dtype: str, lines: int, slab: int) -> Tensor:
    """A channels-last tensor of which local memory holds some lines, and a slab of the channels."""
    images, channels, height, width = shape
    stride = pixel_stride(target, slab or channels, dtype)
    held = Tensor.new(name, "arena", (images, stride, height, width), dtype, (0, 2, 3, 1))
    whole = replace(held, axes=(held.axes[0], coalesce([(channels, 1)]), *held.axes[2:]))
    return in_scratch(whole, lines * width * stride)


def chain(
    target: Target, stages: Sequence[Stage], images: int, strip: int, slabs: int = 1, crowd: int = 2, band: int = 1
) -> Body:
    """`crowd` work-groups are to share a GPU's multiprocessor. On a CPU, one may roll down a `band` of strips."""
    writer = BodyWriter(target)
    places: dict[Storage, tuple[int, int]] = {}  # where a link starts in local memory, and the stage that makes it
    used = 0
    for number, stage in enumerate(stages):
        if stage.link:
            places[stage.link.storage] = (used, number)
            used += stage.link.storage.size
    calls = []
    for number, stage in enumerate(stages):
        pointers = []
        for argument in stage.body.arguments:
            if argument.tensor.storage in places:
                start, maker = places[argument.tensor.storage]
                shift = f"(image * {stages[maker].lines} + first{maker}) * {stages[maker].line_stride}"
                shift += f" - slab * {stages[maker].slab}"
                pointers.append(f"({argument.type})(scratch + {start}) + ({argument.tensor.offset} - {shift})")
            else:
                pointers.append(f"{argument.name}_{number}")
                writer.bind(pointers[-1], argument.tensor, writes=argument.writes)
        calls.append((stage, pointers, stage.body.extent[0] // (images * stage.lines)))
    parts, strips = tuple(stage.body for stage in stages), divide_up(stages[-1].lines, strip)
    reads_only_padding = any(each.window and max(each.window.pad) >= each.window.span(0) for each in stages)
    line_bytes = stages[0].line_stride * ITEM_BYTES[stages[0].link.dtype] if stages[0].link else 0
    spare = 4 * target.vector_width * (band > 1)  # lines are moved in whole vectors
    return writer.write(
        "chain.cl",
        (images * strips, slabs),
        (band, 1),
        {"calls": calls, "used": used, "strip": strip, "strips": strips, "line_bytes": line_bytes},
        local_bytes=used + max(spare, *(part.local_bytes for part in parts)),
        parts=parts,
        awaits=parts[0].awaits and not reads_only_padding,
        groups_per_unit=crowd,
    )
