"""`load`, and the `Pipeline` that it returns."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np
from pyopencl.array import Array as DeviceArray

from pipeline.api.blueprint import Blueprint, Source
from pipeline.api.chunks import enqueue_in_chunks, run_in_chunks
from pipeline.api.engine import Engine, Tuning, choices_for
from pipeline.api.inputs import count_rows, device_array, host_array, is_on_device, require_names
from pipeline.errors import InputError, UsageError
from pipeline.layers.kind import Array
from pipeline.runtime.devices import Device, forked, refuse_fork, select_device

FLOAT32 = np.dtype(np.float32)
OTHER_SIZES = 4  # how many builds are kept for a model that must be compiled for each number of rows


def load(
    model: Source,
    *,
    weights: Source | None = None,
    device: str | int | Device | None = None,
    batch: int = 1,
    params: Mapping[str, Any] | None = None,
    outputs: Sequence[str] | None = None,
    dtype: str | None = None,
    layout: str | None = None,
    fuse: bool | Mapping[str, bool] | None = None,
    portable: bool | None = None,
    tuning: Tuning = None,
) -> "Pipeline":
    """Check a model, compile it for a device and upload its weights.

    model: a YAML or ONNX file, the name of a shipped model, or a mapping of the same form as a file.
    weights: as in the file, or a mapping of arrays such as a `state_dict`.
    device: "cpu", "gpu", an index or part of a name. By default the best GPU, else the CPU.
    batch: the number of rows that kernels are built for. Calls may have any number.
    params: overrides the file's `params`.
    outputs: output names or layer paths. Layers that they do not need are not run.
    dtype, layout, fuse, portable: override the file's `options`.
    tuning: a file that `pipeline tune` wrote. By default, what was stored for this user.
    """
    options = {"dtype": dtype, "layout": layout, "fuse": fuse, "portable": portable}
    blueprint = Blueprint(model, weights=weights, params=params, outputs=outputs, **options)
    net = Pipeline(blueprint, device, batch, tuning)
    blueprint.let_go(batch)
    return net


class Pipeline:
    """A model on a device. Threads may share one."""

    def __init__(
        self, blueprint: Blueprint, device: str | int | Device | None = None, batch: int = 1, tuning: Tuning = None
    ) -> None:
        model = blueprint.model(batch)
        self.blueprint, self.batch = blueprint, int(batch)
        self.name, self.inputs, self.outputs = model.name, model.inputs, model.outputs
        self.device = select_device(device)
        self._choices = choices_for(self.device, tuning)
        engine = Engine(model, blueprint.weights, self.device, self._choices)
        self.queue, self.operators, self.memory = engine.queue, engine.program.operators, engine.program.memory
        self._engine: Engine | None = engine
        self._other_sizes: dict[int, Engine] = {}
        self._lock = threading.Lock()
        self._dtype = model.options.dtype
        self._can_overflow = "f16" in {self._dtype, *(node.options.dtype for node in engine.graph.nodes)}

    def __repr__(self) -> str:
        return f"<Pipeline {self.name} on {self.device.name}: batch {self.batch}, {len(self.operators)} operators>"

    def __call__(self, *inputs: Any) -> Any:
        """Takes the inputs in their order, and returns the first output."""
        if len(inputs) != len(self.inputs):
            names = ", ".join(port.name for port in self.inputs)
            raise InputError(f"the model's inputs are {names}, but it was called with {len(inputs)}")
        return self.run({port.name: inputs[index] for index, port in enumerate(self.inputs)})[self.outputs[0].name]

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Every output, by name. Device arrays give device arrays, without waiting."""
        engine = self.engine
        if self._fit_exactly(inputs, DeviceArray):
            return engine.executable.enqueue(inputs)
        if self._fit_exactly(inputs, np.ndarray):
            results = engine.run(inputs)
            if self._can_overflow:
                self._refuse_overflow(inputs, results)
            return results
        require_names(self.inputs, inputs)
        if not any(map(is_on_device, inputs.values())):
            return self.run_prepared({port.name: host_array(port, inputs[port.name]) for port in self.inputs})
        arrays = {port.name: device_array(port, inputs[port.name], self.queue, self._dtype) for port in self.inputs}
        rows = count_rows(self.inputs, arrays)
        if rows is None or rows == self.batch:
            return engine.enqueue(arrays)
        if self.has_independent_rows:
            with self.device.naming_failures():
                return enqueue_in_chunks(engine, arrays, rows, self.batch)
        return self._engine_for(rows).enqueue(arrays)

    def run_prepared(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        """`run` for what `host_array` made."""
        rows = count_rows(self.inputs, arrays)
        if rows is None or rows == self.batch:
            results = self.engine.run(arrays)
        elif self.has_independent_rows:
            results = run_in_chunks(self.engine, arrays, rows, self.batch)
        else:
            results = self._engine_for(rows).run(arrays)
        if self._can_overflow:
            self._refuse_overflow(arrays, results)
        return results

    def map(self, inputs: Iterable[Any], *, all_outputs: bool = False, keep_going: bool = False) -> Iterator[Any]:
        """Yield a result for each input, in order, while later ones are decoded and run.

        inputs: a folder, or an iterable of photos (paths or Pillow images), of arrays, or of mappings of those by
            input name. A result has a batch axis only if its input had one.
        all_outputs: yield every output by name, not the first alone.
        keep_going: yield the InputError in place of a bad input's result, instead of raising it.
        """
        from pipeline.api.streaming import map_inputs

        return map_inputs(self, inputs, all_outputs, keep_going)

    def close(self) -> None:
        """Release the device memory now."""
        if forked():  # the parent still owns it
            return
        with self._lock:
            engines, self._engine, self._other_sizes = [self._engine, *self._other_sizes.values()], None, {}
        for engine in filter(None, engines):
            engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise UsageError("a pipeline cannot be pickled or copied: load it in each process, or use pipeline.Predictor")

    @property
    def engine(self) -> Engine:
        refuse_fork()
        if self._engine is None:
            raise UsageError("this pipeline is closed")
        return self._engine

    @property
    def has_independent_rows(self) -> bool:
        return self.blueprint.has_independent_rows(self.batch)

    def _fit_exactly(self, inputs: Mapping[str, Any], kind: type) -> bool:
        """The general checks take a good part of a small network's time."""
        if type(inputs) is not dict or len(inputs) != len(self.inputs):
            return False
        for port in self.inputs:
            if type(inputs.get(port.name)) is not kind:
                return False
            x: Any = inputs[port.name]
            if not (x.shape == port.shape and x.dtype is FLOAT32):
                return False
            if not (x.flags.carray if kind is np.ndarray else x.queue is self.queue and _is_whole(x)):
                return False
        return True

    def _engine_for(self, rows: int) -> Engine:
        if rows == 0:
            raise InputError("the input has no rows, and this model combines its rows")
        with self._lock:
            engine = self._other_sizes.pop(rows, None)
            if engine is None:
                model = self.blueprint.resized(self.batch, rows)
                engine = Engine(model, self.blueprint.weights, self.device, self._choices, self.queue)
            self._other_sizes[rows] = engine
            if len(self._other_sizes) > OTHER_SIZES:
                del self._other_sizes[next(iter(self._other_sizes))]
            return engine

    def _refuse_overflow(self, arrays: Mapping[str, Array], results: Mapping[str, Array]) -> None:
        for name, result in results.items():
            if np.isfinite(result).all():
                continue
            by_row = self.has_independent_rows  # then a NaN that the caller put in one row excuses no other
            unexplained = ~_finite(result, by_row)
            for port in self.inputs:
                unexplained = unexplained & _finite(arrays[port.name], by_row and port.batched)
            if unexplained.any():
                raise InputError(
                    f"the output `{name}` is not finite although the input is: f16 overflows above 65504. "
                    "`pipeline compare MODEL INPUT --dtype f16` names the first layer that does; "
                    "give that layer `dtype: f32`, or use bf16."
                )


def _is_whole(array: DeviceArray) -> bool:
    return not array.offset and array.flags.c_contiguous


def _finite(array: Array, by_row: bool) -> Any:
    return np.isfinite(array).all(tuple(range(by_row, array.ndim)))
