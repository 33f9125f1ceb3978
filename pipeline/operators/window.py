"""Operators that slide a window over each channel on its own: depthwise convolution, pools, local response norm."""

import math
from itertools import product
from typing import Any

from pipeline.layers.window import Window, planar
from pipeline.operators import banded
from pipeline.operators.body import BodyWriter
from pipeline.operators.epilogue import Epilogue, Step, biased, epilogue_of
from pipeline.operators.operator import Choice, Draft
from pipeline.operators.target import Target
from pipeline.operators.tensor import ITEM_BYTES, Tensor, divide_up, round_up
from pipeline.operators.tiling import tile_items, vector_width
from pipeline.operators.weights import fold, pack, stored

_LONGEST_UNROLLED = 16  # wider windows are walked by a loop, one output at a time


def holds_whole_groups(draft: Draft) -> bool:
    """Whether a convolution's groups are so narrow that a CPU's vector holds them whole, with its lanes to share."""
    target, x, params = draft.target, draft.inputs[0], draft.node.params
    members, window = x.shape[1] // params["groups"], params["window"]
    is_narrow = params["groups"] > 1 and params["out"] == x.shape[1] and target.vector_width % members == 0
    is_plain = params["method"] == "auto" and len(draft.inputs) == 1 and x.stride(1) == 1 and not draft.strip
    return "avx2" in target.features and is_narrow and is_plain and 1 < window.kernel[1] <= _LONGEST_UNROLLED


def configure_depthwise(draft: Draft) -> None:
    """Also for a convolution that `holds_whole_groups`."""
    node, channels = draft.node, draft.output.shape[1]
    window, members = node.params["window"], channels // node.params.get("groups", channels)
    depth = members * window.taps
    weight = stored(node, "weight", (channels, depth), "staging")
    bias = fold(draft, weight)
    draft.flops = 2 * draft.output.size * depth
    plain, on_tensor_cores = _choices(draft, window, draft.output, "depthwise"), banded.choices(draft, window)
    pays = banded.pays(window, draft.strip, draft.output.shape[-1], draft.slab or channels)
    choice = draft.choose([*on_tensor_cores, *plain] if pays else [*plain, *on_tensor_cores])
    if choice.method == "banded":
        banded.configure(draft, window, weight, bias, choice)
        return
    block = 16 if draft.target.is_cpu else round_up(channels, 16)  # a CPU reads one vector's weights in a row
    shape = (1, divide_up(channels, block), block, depth)
    packed = Tensor.new("weights", "constant", shape, order=(0, 1, 3, 2)).merge([0], [1, 2], [3])
    pack(draft, weight.reshape(1, channels, 1, depth), packed, depth)
    _slide(draft, draft.inputs[0], window, biased(draft, bias), choice, packed.merge([1], [2]), members)


def configure_pool(draft: Draft) -> None:
    params = draft.node.params
    draft.flops = draft.output.size * params["window"].taps
    operation = "max" if draft.node.kind == "max_pool" else "average"
    choice = draft.choose(_choices(draft, params["window"], draft.output, operation))
    _slide(draft, draft.inputs[0], params["window"], epilogue_of(draft), choice, count_pad=params["count_pad"])


def configure_local_response_norm(draft: Draft) -> None:
    """The window runs along the channels, and the positions take the channels' place as vector lanes."""
    params, x = draft.node.params, draft.inputs[0]
    size = params["size"]

    def turned(tensor: Tensor) -> Tensor:
        return tensor.merge([0], range(2, len(x.shape)), [], [1])

    numbers = {"k": params["k"], "factor": params["alpha"] / size, "beta": params["beta"]}
    step = Step("x * exp_N(-beta * log_N(k + factor * squares))", {"squares": None, "x": x, **numbers})
    draft.flops = 2 * x.size * size
    window = Window((1, size), pad=(0, (size - 1) // 2, 0, size // 2))
    choice = draft.choose(_choices(draft, window, turned(draft.output), "squares"))
    _slide(draft, turned(x), window, epilogue_of(draft, step).view(turned), choice)


def _slide(
    draft: Draft,
    x: Tensor,
    window: Window,
    epilogue: Epilogue,
    choice: Choice,
    weights: Tensor | None = None,
    members: int = 1,
    **values: Any,
) -> None:
    """Each item is a run of neighbouring outputs in a few lines, for one vector of channels: they share their loads."""
    target = draft.target
    x, epilogue = x.reshape(*planar(x.shape)), epilogue.view(lambda tensor: tensor.reshape(*planar(tensor.shape)))
    images, channels, height, across = epilogue.output.shape
    run, width, tall = choice.tile
    runs = divide_up(across, run)
    extent = (images * divide_up(height, tall) * runs, divide_up(channels, width))
    work = run * window.taps * members
    tile = (1, draft.slab // width or extent[1]) if draft.strip else tile_items(target, extent, work=work)

    # For each input column that a run covers: which outputs read it, and with which column of the window.
    readers: dict[int, list[tuple[int, int]]] = {}
    if window.kernel[1] <= _LONGEST_UNROLLED:
        for output in range(run):
            for tap in range(window.kernel[1]):
                readers.setdefault(output * window.stride[1] + tap * window.dilation[1], []).append((output, tap))
    last_start = (runs - 1) * run * window.stride[1] - window.pad[1]
    if target.is_cpu:  # columns that are padding for every run add nothing
        readers = {
            at: each for at, each in readers.items() if -last_start <= at < x.shape[3] + window.pad[1]
        } or readers
    writer = BodyWriter(target)
    values |= {
        "x": writer.bind("source", x, 1, width),
        "weights": weights and writer.bind("weights", weights, 0, width),
        "epilogue": epilogue.bind(writer, 1, width),
        "window": window,
        "members": members,
        "operation": choice.method,
        "run": run,
        "tall": tall,
        "holds": bool(readers) and _holds_all(target, window, (run, width, tall), x.dtype),
        "runs": runs,
        "readers": sorted(readers.items()),
        "always_inside": range(window.pad[1], x.shape[3] - last_start),
    }
    draft.launches.append(writer.write("window.cl", extent, tile, values, channels=width))


def _holds_all(target: Target, window: Window, tile: tuple[int, ...], dtype: str) -> bool:
    """Whether an item of the resident GPU kernel has the registers for all that it reads."""
    run, width, tall = tile
    cells = ((tall - 1) * window.stride[0] + window.kernel[0]) * ((run - 1) * window.stride[1] + window.kernel[1])
    registers = cells * divide_up(width * ITEM_BYTES[dtype], 4) + (window.taps + run * tall) * width
    return not target.is_cpu and "resident" in target.features and registers <= 200


def _choices(draft: Draft, window: Window, output: Tensor, operation: str) -> list[Choice]:
    """`tile` is the outputs in a run, the channels in a vector, and the lines."""
    target, (images, channels, height, across) = draft.target, planar(output.shape)
    widest = vector_width(target, channels, output.dtype)
    unrolled = window.kernel[1] <= _LONGEST_UNROLLED
    longest = 1 if not unrolled else 14 if target.is_cpu and target.registers >= 32 else 8
    at_once = target.group * (1 if draft.strip else target.units * (1 if "resident" in target.features else 2))

    def cost(tile: tuple[int, ...]) -> float:
        run, width, tall = tile
        lines = draft.strip or images * divide_up(height, tall)
        items = lines * divide_up(across, run) * divide_up(draft.slab or channels, width)
        cells = (run - 1) * min(window.stride[1], window.kernel[1]) + window.kernel[1]
        if target.is_cpu:
            busiest = max(cells + window.kernel[1] + 4, run * window.kernel[1], 8 * window.kernel[1])
            return items * (window.kernel[0] * busiest + 24)
        read = ((tall - 1) * min(window.stride[0], window.kernel[0]) + window.kernel[0]) * cells * (4 + width)
        work = read + tall * window.taps * (run * width + 4 + width) + tall * run * (4 + 2 * width) + 60
        waves = divide_up(items, at_once) if draft.strip or "resident" in target.features else max(items / at_once, 1)
        return (
            waves
            * work
            * (1.25 if run * width * tall > 32 or (cells + window.kernel[1] + run * tall) * width > 100 else 1)
        )

    widths = (
        [widest]
        if target.is_cpu
        else [width for width in (widest, widest // 2, widest // 4) if width >= min(2, widest)]
    )
    single = target.is_cpu or draft.strip or not unrolled or window.dilation[0] > 1 or height == 1
    tiles = product(range(1, min(longest, across) + 1), widths, (1,) if single else (1, 2, 4, 7))
    fitting = (
        tile
        for tile in tiles
        if target.is_cpu or (math.prod(tile) <= (32 if draft.strip else 64) and tile[2] <= height)
    )
    return [
        Choice(operation, "", tile, target.group) for tile in sorted(fitting, key=cost)[: 6 if target.is_cpu else 12]
    ]
