"""The CPU's core for rows with many zeros: see `kernels/gemm/sparse.cl`.

A choice's `tile` is that of the `vector` core, which takes the regions with few zeros, and then the span: how many of
that core's panels make one here.
"""

from dataclasses import replace

from pipeline.operators.body import Body, BodyWriter
from pipeline.operators.gemm import vector
from pipeline.operators.gemm.product import Product
from pipeline.operators.operator import Choice, Draft
from pipeline.operators.target import Target
from pipeline.operators.tensor import divide_up

GAIN = 1.4  # over the `vector` core, when half of the values are 0
_WIDTHS = range(6, 13)  # vectors of sums: enough to hide their latency, and few enough for 16 registers
_WEIGHT_BYTES = 32 * 1024  # of one stretch: a first-level cache
_LEAST_ROWS, _MOST_ROWS = 16, 128  # that share a stretch


def _word(target: Target, product: Product) -> str | None:
    """What one step takes of a row, if it can be read where it lies."""
    if not vector.gathers_rows(target, product):
        return "f32" if vector.word_values(target, product) == 1 else "pair"
    dtype = product.x.dtype
    widens_quickly = dtype == "bf16" or (dtype == "f16" and "f16c" in target.features)
    is_single = vector.word_values(target, product) == 1
    return dtype if widens_quickly and is_single and product.has_plain_runs(dtype) else None


def _suits(draft: Draft, product: Product) -> bool:
    is_plain = _word(draft.target, product) is not None and not product.is_long
    words = product.run // vector.word_values(draft.target, product)
    is_large = words >= 32 and product.rows // draft.calls >= _LEAST_ROWS
    return product.sparse and draft.target.vector_width >= 8 and is_plain and is_large


def choices(draft: Draft, product: Product, method: str) -> list[Choice]:
    if not _suits(draft, product):
        return []
    lanes = draft.target.vector_width
    count = divide_up(product.columns, lanes)
    # A value costs a load for each vector of weights, and more to find it. Each place in the other's ranking costs 1%.
    timed = [
        (divide_up(count, vectors * span) * (vectors * span + 1.5) * (1 + place / 100), rows, vectors, span)
        for place, (rows, vectors) in enumerate(vector.tiles(draft, product)[:10])
        for span in range(1, 7)
        if vectors * span in _WIDTHS
        and divide_up(count, vectors) % span == 0
        and draft.slab % (vectors * span * lanes) == 0
    ]
    return [
        Choice(method, "sparse", (rows, vectors, *region, span))
        for _, rows, vectors, span in sorted(timed)[:2]
        for region in vector.regions(draft.target, product, rows, vectors * span * lanes)[: 1 if draft.strip else 2]
    ]


def configure(draft: Draft, product: Product, choice: Choice) -> Body:
    rows, vectors, height, width, span = choice.tile
    dense = vector.configure(draft, product, replace(choice, tile=(rows, vectors, height, width * span)))
    writer, lanes, wide = BodyWriter(draft.target), draft.target.vector_width, vectors * span
    shared = {each.name: writer.bind(each.name, each.tensor, writes=each.writes) for each in dense.arguments}
    step, kind = vector.word_values(draft.target, product), _word(draft.target, product)
    stretch = min(64, _WEIGHT_BYTES // (4 * lanes * wide), product.run // step) // 16 * 16
    at_once = min(height, divide_up(product.rows, draft.calls))
    values: dict[str, object] = {
        "space": shared["source"].argument.qualifiers,
        "kind": kind,
        "word": {"f32": "float", "pair": "uint"}.get(str(kind), "ushort"),
        "width": lanes,
        "vectors": vectors,
        "span": span,
        "stretch": stretch,
    }
    sums = BodyWriter(draft.target).write("gemm/sparse_sums.cl", (1, 1), (1, 1), values)
    values |= product.loader(writer, lanes) | {
        "weights": shared["weights"],
        "epilogue": product.epilogue.bind(writer, 2, lanes),
        "dense": dense,
        "sums": sums,
        "panels": divide_up(product.columns, wide * lanes),
        "words": product.run // step,
        "block": divide_up(at_once, divide_up(at_once, _MOST_ROWS)),
        "most_nonzero": 0.72 * min(1, wide / 7),  # the share above which the other core is faster
    }
    return writer.write(
        "gemm/sparse.cl",
        (product.rows, dense.extent[1] // span),
        (height, width),
        values,
        parts=(dense, sums),
        local_bytes=dense.local_bytes,
        channels=wide * lanes,
    )
