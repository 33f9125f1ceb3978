"""The memory plan: activations and workspaces share an arena, placed by lifetime; constants lie end to end."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pipeline.operators.operator import Operator
from pipeline.operators.target import Target
from pipeline.operators.tensor import Storage, round_up

ALIGNMENT = 128
_CLOSE_ENOUGH = 1.01  # times the lower bound
_RETRIES = 12


@dataclass(frozen=True)
class Place:
    buffer: int
    offset: int
    size: int
    first: int  # the operators between which it holds its value
    last: int


@dataclass(frozen=True)
class Memory:
    places: Mapping[Storage, Place] = field(repr=False)  # in the arena
    constants: Mapping[Storage, Place] = field(repr=False)
    arena_buffers: tuple[int, ...]  # sizes: there are several where the device limits one allocation
    constant_buffers: tuple[int, ...]
    live_bytes: int  # the most that is alive at once: the arena's lower bound

    @property
    def arena_bytes(self) -> int:
        return sum(self.arena_buffers)

    @property
    def weight_bytes(self) -> int:
        return sum(self.constant_buffers)


@dataclass(eq=False)
class _Span:
    """Storages that take turns in the same bytes, each written in place of the one before. Times count launches."""

    size: int
    first: int
    last: int
    buffer: int = 0
    offset: int = 0


def plan_memory(operators: Sequence[Operator], target: Target) -> Memory:
    launches = [(number, body) for number, operator in enumerate(operators) for body in operator.launches]
    uses: dict[Storage, list[int]] = defaultdict(list)
    for time, (_, body) in enumerate(launches):
        for argument in body.arguments:
            if argument.tensor.storage.role == "arena":
                uses[argument.tensor.storage].append(time)

    spans: dict[Storage, _Span] = {}
    for storage, times in uses.items():
        first, last = times[0], times[-1]
        overwritten = (
            x.storage
            for x, y in launches[first][1].in_place
            if y.storage is storage and x.storage in spans and x.storage.size == storage.size
        )
        span = next((spans[old] for old in overwritten if uses[old][-1] == first), None)
        spans[storage] = span or _Span(round_up(storage.size + target.guard_bytes, ALIGNMENT), first, last)
        spans[storage].last = last

    distinct = list(dict.fromkeys(spans.values()))
    live = _most_alive(distinct, len(launches))
    sizes = _place_well(distinct, live, target.max_allocation)
    places = {
        storage: Place(span.buffer, span.offset, storage.size, *(launches[uses[storage][end]][0] for end in (0, -1)))
        for storage, span in spans.items()
    }
    storages = (storage for operator in operators for storage in operator.storages() if storage.role == "constant")
    constants, constant_sizes = end_to_end(storages, target.max_allocation, len(operators) - 1)
    return Memory(places, constants, sizes, constant_sizes, live)


def _most_alive(spans: Sequence[_Span], times: int) -> int:
    change = np.zeros(times + 1, np.int64)
    for span in spans:
        change[span.first] += span.size
        change[span.last + 1] -= span.size
    return int(change.cumsum().max())


def _place_well(spans: Sequence[_Span], live: int, limit: int) -> tuple[int, ...]:
    """Largest first nearly always comes close to the bound. When it does not, other orders are tried."""
    tried = []
    for order in _orders(spans):
        sizes = _place(order, limit)
        if sum(sizes) <= _CLOSE_ENOUGH * live:
            return sizes
        tried.append((sum(sizes), order))
    return _place(min(tried, key=lambda attempt: attempt[0])[1], limit)


def _orders(spans: Sequence[_Span]) -> Iterator[list[_Span]]:
    """Each is placed before the next is made, so the span that landed highest can go first next time."""
    order = sorted(spans, key=lambda span: -span.size)
    for _ in range(_RETRIES):
        yield order
        highest = max(spans, key=lambda span: (span.buffer, span.offset + span.size))
        order = [highest, *(span for span in order if span is not highest)]
    yield sorted(spans, key=lambda span: -span.size * (span.last - span.first + 1))
    yield sorted(spans, key=lambda span: span.first)
    yield sorted(spans, key=lambda span: -span.last)


def _place(spans: Sequence[_Span], limit: int) -> tuple[int, ...]:
    """Each in the lowest gap among the spans already placed that are alive with it."""
    sizes: list[int] = []
    firsts, lasts = np.array([span.first for span in spans]), np.array([span.last for span in spans])
    for count, span in enumerate(spans):
        together = np.flatnonzero((firsts[:count] <= span.last) & (lasts[:count] >= span.first))
        rivals = sorted((spans[index] for index in together.tolist()), key=lambda rival: rival.offset)
        for buffer in range(len(sizes) + 1):
            offset = 0
            for rival in rivals:
                if rival.buffer == buffer and rival.offset < offset + span.size:
                    offset = max(offset, rival.offset + rival.size)
            if offset == 0 or offset + span.size <= limit:
                break
        span.buffer, span.offset = buffer, offset
        sizes += [0] * (buffer == len(sizes))
        sizes[buffer] = max(sizes[buffer], offset + span.size)
    return tuple(sizes)


def end_to_end(storages: Iterable[Storage], limit: int, last: int = 0) -> tuple[dict[Storage, Place], tuple[int, ...]]:
    places: dict[Storage, Place] = {}
    sizes: list[int] = []
    for storage in dict.fromkeys(storages):
        size = round_up(storage.size, ALIGNMENT)
        if not sizes or sizes[-1] + size > limit:
            sizes.append(0)
        places[storage] = Place(len(sizes) - 1, sizes[-1], storage.size, 0, last)
        sizes[-1] += size
    return places, tuple(sizes)
