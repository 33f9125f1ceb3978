"""Decode, batch and compute at the same time, in order and in bounded memory."""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from itertools import accumulate, islice, pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from pipeline.api.inputs import count_rows, host_array, is_image, is_photo, require_names
from pipeline.description.model import Input
from pipeline.errors import InputError
from pipeline.formats.arrays import as_array
from pipeline.layers.kind import Array

if TYPE_CHECKING:
    from pipeline.api.net import Pipeline

Row = dict[str, Array] | InputError  # one input, or its outputs, with the batch axis
T = TypeVar("T")
IN_FLIGHT = 2  # batches: one is ready when the other ends
EAGER_PER_CORE, EAGER_VALUES = 80, 192 << 20  # about a second of decoding, in bounded memory


def map_inputs(net: "Pipeline", items: Iterable[Any], all_outputs: bool, keep_going: bool) -> Iterator[Any]:
    """A result has a batch axis only if its input had one."""
    if isinstance(items, str | os.PathLike):
        from pipeline.formats.photos import looks_like_photo, walk

        items = filter(looks_like_photo, walk(os.fspath(items)))
    if not isinstance(items, Iterable) or isinstance(items, Mapping):
        raise InputError(f"expected a folder or a sequence of inputs, not a {type(items).__name__}")
    port, had_axis = net.inputs[0], deque[bool]()

    def noted() -> Iterator[Any]:
        for item in items:
            value = item.get(port.name) if isinstance(item, Mapping) else item
            had_axis.append(len(getattr(value, "shape", ())) == len(port.shape))
            yield item

    with closing(stream(net, noted())) as rows:
        for row in rows:
            whole = had_axis.popleft()
            if not isinstance(row, InputError):
                row = {name: array if whole or len(array) != 1 else array[0] for name, array in row.items()}
                yield row if all_outputs else row[net.outputs[0].name]
            elif keep_going:
                yield row
            else:
                raise row


@contextmanager
def decoding(
    ports: tuple[Input, ...], items: Iterable[Any], batch: int, eager: bool = False
) -> Iterator[Iterator[Row]]:
    """The items as rows, in order. If `eager`, many are started at once, so that a model can load meanwhile."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    ahead = 2 * max(batch, cores)
    if eager:
        ahead = max(ahead, min(EAGER_PER_CORE * cores, EAGER_VALUES // sum(math.prod(p.shape[1:]) for p in ports)))
    decoders = ThreadPoolExecutor(cores, "decode")
    try:
        futures = (_start(ports, item, decoders) for item in items)
        yield _ahead(futures, ahead, deque(islice(futures, ahead * eager)))
    finally:
        decoders.shutdown(cancel_futures=True)


def _batch_size(net: "Pipeline") -> int:
    """Inputs that would affect each other in a batch are run one by one."""
    return net.batch if net.batch > 1 and all(port.batched for port in net.inputs) and net.has_independent_rows else 1


def stream(net: "Pipeline", items: Iterable[Any]) -> Generator[Row, None, None]:
    with decoding(net.inputs, items, _batch_size(net)) as rows:
        yield from compute(net, rows)


def compute(net: "Pipeline", rows: Iterator[Row]) -> Generator[Row, None, None]:
    runners = ThreadPoolExecutor(IN_FLIGHT, "run")
    try:
        batches = (runners.submit(_run, net, batch) for batch in _batches(rows, _batch_size(net)))
        for results in _ahead(batches, IN_FLIGHT, deque()):
            yield from results
    finally:
        runners.shutdown(cancel_futures=True)


def _ahead(futures: Iterator[Future[T]], count: int, started: deque[Future[T]]) -> Iterator[T]:
    """The results in order, with `count` more started than were asked for."""
    for future in futures:
        started.append(future)
        if len(started) > count:
            yield started.popleft().result()
    while started:
        yield started.popleft().result()


def _start(ports: tuple[Input, ...], item: Any, decoders: ThreadPoolExecutor) -> Future[Row]:
    """Files go to the pool. Anything else is copied now, since its owner may reuse it for the next item."""
    values = dict(item) if isinstance(item, Mapping) else {ports[0].name: item}
    prepare = partial(_attempt, partial(_prepare, ports, values))
    if all(is_photo(value) and not is_image(value) for value in values.values()):
        return decoders.submit(prepare)
    done: Future[Row] = Future()
    done.set_result(prepare())
    return done


def _attempt(step: Callable[[], dict[str, Array]]) -> Row:
    try:
        return step()
    except InputError as error:
        return InputError(str(error))  # without the traceback, which would keep the arrays alive


def _prepare(ports: tuple[Input, ...], values: Mapping[str, Any]) -> dict[str, Array]:
    require_names(ports, values)
    row = {}
    for port in ports:
        value = values[port.name]
        if not is_photo(value):
            value = as_array(value, f"the input `{port.name}`", InputError).copy()
            if value.shape == port.shape[1:]:
                value = value[None]
        row[port.name] = host_array(port, value)
    count_rows(ports, row)
    return row


def _batches(rows: Iterator[Row], size: int) -> Iterator[list[Row]]:
    """A batch holds photos or arrays, never both: they take different ways to the device."""
    batch: list[Row] = []
    types = None
    for row in rows:
        if not isinstance(row, InputError):
            before, types = types, [array.dtype for array in row.values()]
            if batch and before not in (None, types):
                yield batch
                batch = []
        batch.append(row)
        if len(batch) == size:
            yield batch
            batch = []
    if batch:
        yield batch


def _run(net: "Pipeline", batch: list[Row]) -> list[Row]:
    good = [row for row in batch if not isinstance(row, InputError)]
    results: Iterator[Row] | None = None
    if len(good) > 1:
        arrays = {name: np.concatenate([row[name] for row in good]) for name in good[0]}
        joined = _attempt(partial(net.run_prepared, arrays))
        if not isinstance(joined, InputError):
            ends = accumulate((len(row[net.inputs[0].name]) for row in good), initial=0)
            results = ({name: x[start:end].copy() for name, x in joined.items()} for start, end in pairwise(ends))
    # One row that overflows must not cost its neighbours their results.
    results = results or (_attempt(partial(net.run_prepared, row)) for row in good)
    return [row if isinstance(row, InputError) else next(results) for row in batch]
