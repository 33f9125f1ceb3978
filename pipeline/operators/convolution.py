"""Convolutions as matrix products: direct, through a column buffer, or by Winograd's transforms."""

from dataclasses import replace

import numpy as np

from pipeline.errors import ModelError
from pipeline.layers.convolution import suits_winograd
from pipeline.layers.kind import Params
from pipeline.layers.window import Window, planar
from pipeline.operators import winograd
from pipeline.operators.body import BodyWriter
from pipeline.operators.epilogue import Epilogue, biased
from pipeline.operators.gemm import sparse
from pipeline.operators.gemm.cores import core_choices, multiply
from pipeline.operators.gemm.interleaving import can_interleave, fill, interleaved
from pipeline.operators.gemm.product import Product, Shortcut
from pipeline.operators.operator import Choice, Draft
from pipeline.operators.tensor import Tensor, coalesce, divide_up
from pipeline.operators.tiling import tile_items, vector_width
from pipeline.operators.weights import fold, pack, stored, summed
from pipeline.operators.window import configure_depthwise, holds_whole_groups


def is_depthwise(channels: int, params: Params) -> bool:
    return params["groups"] == channels == params["out"] and params["method"] == "auto"


def configure_convolution(draft: Draft) -> None:
    params = draft.node.params
    if is_depthwise(draft.inputs[0].shape[1], params) or holds_whole_groups(draft):
        configure_depthwise(draft)
        return
    product, epilogue = convolution_product(draft)
    if params["method"] == "im2col":
        product = _through_columns(draft, product)
    choice = draft.choose(_choices(draft, product))
    if choice.method == "winograd":
        winograd.configure(draft, product.weights, epilogue, choice)
        return
    if choice.method == "interleaved":
        original, product = product, interleaved(draft, product)
        fill(draft, original, product)
    multiply(draft, product, choice)


def convolution_product(draft: Draft) -> tuple[Product, Epilogue]:
    """Also its epilogue in the output's own shape."""
    node, params = draft.node, draft.node.params
    channels, groups, window = draft.inputs[0].shape[1], params["groups"], params["window"]
    weight = stored(node, "weight", (groups, params["out"] // groups, channels // groups, *window.kernel), "staging")
    bias, shortcut = fold(draft, weight.merge([0, 1], [2, 3, 4])), None
    if node.shortcut:
        x, stride = draft.inputs[1], node.shortcut.params["window"].stride
        x = x.slice(2, range(0, x.shape[2], stride[0])).slice(3, range(0, x.shape[3], stride[1]))
        weights = stored(node.shortcut, "weight", (params["out"], x.shape[1]), "staging")
        bias, shortcut = (
            summed(draft, bias, fold(draft, weights, node.shortcut)),
            Shortcut(x.merge([0, 2, 3], [1]), weights),
        )
    epilogue, weight = biased(draft, bias), _bundled(draft, weight)
    by_group = epilogue.view(lambda y: _by_group(y, weight.shape[0]))
    product = replace(_product(draft, window, weight, by_group), shortcut=shortcut, sparse=node.sparse)
    draft.flops = 2 * draft.output.size * (channels // groups * window.taps + product.shortcut_depth)
    return product, epilogue


def _bundled(draft: Draft, weight: Tensor) -> Tensor:
    """A GPU's cores are wider than a narrow group, so several become one, whose weights are 0 off the diagonal."""
    groups, columns, channels, *kernel = weight.shape
    wide = 32 if draft.target.pairs_up(draft.node.options.dtype) else 16
    count = max(n for n in range(1, max(1, wide // max(columns, channels)) + 1) if groups % n == 0)
    plain = all(tensor.is_plain for tensor in (draft.output, *draft.operands.values()))  # a bundle may split a block
    if count == 1 or not plain or draft.target.is_cpu or draft.strip or draft.node.params["method"] != "auto":
        return weight
    bundled = Tensor.new("bundled weights", "staging", (groups // count, count * columns, count * channels, *kernel))
    rows = bundled.merge([0], [1], [2, 3, 4])
    pack(draft, Tensor.table(np.zeros((1, 1, 1, 1))).broadcast((*rows.shape[:2], 1, 1)), rows, 1)
    row, own = rows.shape[2], rows.shape[2] // count
    blocks = coalesce([(groups // count, count * columns * row), (count, columns * row + own)])
    diagonal = replace(bundled, axes=(blocks, coalesce([(columns, row)]), coalesce([(own, 1)])))
    pack(draft, weight.merge([0], [1], [], [2, 3, 4]), diagonal, own)
    return bundled


def _choices(draft: Draft, product: Product) -> list[Choice]:
    method = draft.node.params["method"]
    if method == "winograd":
        if found := winograd.choices(draft):
            return found
        raise ModelError(f"{draft.node.layers[0]} is too large for winograd: try a smaller batch or another method")
    if draft.staged:
        return core_choices(draft, interleaved(draft, product), "interleaved")
    direct = core_choices(draft, product, "direct" if method == "auto" else method)
    if method != "auto" or draft.strip:
        return direct
    if "ptx" in draft.target.features:
        possible = can_interleave(product.window, product.x.shape[2], product.groups, product.dtype)
        copied = core_choices(draft, interleaved(draft, product), "interleaved")[:8] if possible else []
        overlaps = product.window.taps > 4 * product.window.stride[0] * product.window.stride[1]
        pays = overlaps and "resident" not in draft.target.features
        return [*copied, *direct] if pays else [*direct[:4], *copied, *direct[4:]]
    if not suits_winograd(product.window) or (product.groups > 1 and not draft.target.is_cpu):
        return direct
    fast = [choice for choice in winograd.choices(draft) if winograd.cost(draft, choice.tile[0]) < 1.3]
    needed = 0.9 / (sparse.GAIN if direct[0].core == "sparse" and product.dtype == "f32" else 1)
    return [*fast, *direct] if fast and winograd.cost(draft, fast[0].tile[0]) < needed else [*direct, *fast]


def _by_group(tensor: Tensor, groups: int) -> Tensor:
    """[groups, images, channels, height, width]."""
    images, channels, height, width = planar(tensor.shape)
    return tensor.reshape(images, groups, channels // groups, height, width).permute(1, 0, 2, 3, 4)


def _product(draft: Draft, window: Window, weight: Tensor, epilogue: Epilogue) -> Product:
    groups, _, _, height, width = epilogue.output.shape
    rows = epilogue.view(lambda tensor: tensor.merge([0], [1, 3, 4], [2]))
    x, has_gate = draft.inputs[0], len(draft.inputs) == 2 and not draft.node.shortcut
    gate = _by_group(draft.inputs[1].broadcast(x.shape), groups) if has_gate else None
    return Product(_by_group(x, groups), window, (height, width), weight, rows, draft.node.options.dtype, gate)


def _through_columns(draft: Draft, product: Product) -> Product:
    target, shape = draft.target, (product.groups, product.rows, product.runs, product.run)
    matrix, width = (
        Tensor.new("columns", "arena", shape, product.dtype),
        vector_width(target, product.run, product.dtype),
    )
    writer = BodyWriter(target)
    values = product.loader(writer, width) | {"matrix": writer.bind("matrix", matrix, 3, width, writes=True)}
    extent = (product.rows, product.groups * product.runs * divide_up(product.run, width))
    draft.launches.append(writer.write("gemm/im2col.cl", extent, tile_items(target, extent), values))
    weights = product.weights.merge([0], [1], [2, 3, 4] if product.by_lines else [3, 4, 2])
    return Product.of_matrices(matrix.merge([0], [1], [2, 3]), weights, product.epilogue, product.dtype)


def configure_transposed(draft: Draft) -> None:
    """Outputs a stride apart meet the same cells of the kernel, so each such set is an ordinary convolution."""
    node, params = draft.node, draft.node.params
    channels, groups, window = draft.inputs[0].shape[1], params["groups"], params["window"]
    weight = stored(node, "weight", (groups, channels // groups, params["out"] // groups, *window.kernel), "staging")
    weight = weight.permute(0, 2, 1, 3, 4)
    epilogue = biased(draft, fold(draft, weight.merge([0, 1], [2, 3, 4]))).view(lambda y: _by_group(y, groups))
    draft.flops = 2 * draft.inputs[0].size * window.taps * params["out"] // groups
    down, across = (
        _phases(window, axis, params["size"][axis], planar(draft.inputs[0].shape)[2 + axis]) for axis in (0, 1)
    )
    for lines, taps_down, gap_down, top in down:
        for cells, taps_across, gap_across, left in across:
            phase = Window((len(taps_down), len(taps_across)), (1, 1), (gap_down, gap_across), (top, left, 0, 0))
            part = epilogue.view(lambda y, lines=lines, cells=cells: y.slice(3, lines).slice(4, cells))  # type: ignore[misc]
            product = _product(draft, phase, weight.slice(3, taps_down).slice(4, taps_across), part)
            candidates = core_choices(draft, product, "direct")
            multiply(draft, product, candidates[0] if draft.launches else draft.choose(candidates))
    draft.launches[:] = [replace(body, in_place=()) for body in draft.launches]


def _phases(window: Window, axis: int, outputs: int, inputs: int) -> list[tuple[range, range, int, int]]:
    """For each set of outputs along an axis: the kernel's cells that reach it, and their dilation and padding."""
    stride, dilation, phases = window.stride[axis], window.dilation[axis], []
    for first in range(min(stride, outputs)):
        reach = {tap: first + window.pad[axis] - tap * dilation for tap in reversed(range(window.kernel[axis]))}
        taps = [tap for tap, distance in reach.items() if distance % stride == 0]
        step = taps[0] - taps[1] if len(taps) > 1 else 1
        if taps:
            cells, pad = range(taps[0], taps[-1] - 1, -step), -reach[taps[0]] // stride
        else:  # only the bias reaches these outputs: one cell, which stays beyond the input
            cells, pad = range(1), -inputs
        phases.append((range(first, outputs, stride), cells, max(1, step * dilation // stride), pad))
    return phases
