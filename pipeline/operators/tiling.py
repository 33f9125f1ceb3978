"""How bodies whose items are independent share them out among work-groups."""

from pipeline.operators.body import Pair
from pipeline.operators.operator import Choice
from pipeline.operators.target import Target
from pipeline.operators.tensor import ITEM_BYTES, divide_up

_CPU_TILE_WORK = 4096  # vector operations that make handing out a tile cheap in comparison
_CPU_TILES_PER_CORE = 8


def vector_width(target: Target, size: int, dtype: str = "f32") -> int:
    """Lanes for an axis of this size: a register on a CPU, up to 16 bytes on a GPU."""
    width = target.vector_width if target.is_cpu else min(8, 16 // ITEM_BYTES[dtype])
    while width >= 2 * size or (not target.is_cpu and width > 4 and size % width):
        width //= 2
    return width


def item_choices(target: Target, method: str, items: int) -> list[Choice]:
    """`tile` is the number of items for each work-item of a GPU."""
    if target.is_cpu:
        return [Choice(method)]
    counts = (4, 2, 1) if items >= 32 * target.group * target.units else (1, 2)
    return [Choice(method, "", (count,), target.group) for count in counts]


def tile_items(target: Target, extent: Pair, each: int = 1, work: int = 1, widest: int = 0) -> Pair:
    """A tile of a grid of items. `each` is the items of one work-item, and `work` one item's vector operations."""
    rows, columns = extent
    if target.is_cpu:
        tiles = max(1, min(rows * columns * work // _CPU_TILE_WORK, _CPU_TILES_PER_CORE * target.units))
        items = divide_up(rows * columns, tiles)
        across = min(columns, items, widest or columns)
        return divide_up(items, across), across
    items = target.group * each
    limit = min(columns, widest or items)

    def groups(across: int) -> int:
        return divide_up(rows, items // across) * divide_up(columns, across)

    across = min((limit, *(n for n in (256, 128, 64, 32, 16, 8) if n < limit)), key=groups)
    return items // across, across
