"""Hold each operator's output against the float64 reference, or against tensors from another framework."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from pipeline.api.inputs import host_array, is_photo, normalisation
from pipeline.api.net import Pipeline
from pipeline.description.model import Model
from pipeline.errors import InputError
from pipeline.formats.array_files import SUFFIXES, saved_arrays
from pipeline.formats.arrays import as_array
from pipeline.graph.reference import evaluate, relative_error
from pipeline.layers.kind import Array, show

# For the half types, above what rounding alone does to a whole network of ordinary depth.
TOLERANCES = {"f32": 1e-4, "f16": 0.03, "bf16": 0.2}


@dataclass(frozen=True)
class Finding:
    index: int  # of the operator
    kind: str
    layers: tuple[str, ...]
    value: str
    dtype: str
    peak: float  # the largest magnitude that was expected
    error: float
    tolerance: float
    fault: str  # empty if the operator passes


def read_arrays(path: str) -> dict[str, Array]:
    return {name: as_array(saved.read(), f"{path}: {name}", InputError) for name, saved in saved_arrays(path).items()}


def read_inputs(path: str, model: Model) -> Mapping[str, Array | str]:
    arrays: Mapping[str, Array | str] = read_arrays(path) if path.lower().endswith(SUFFIXES) else {"": path}
    return {name or model.inputs[0].name: value for name, value in arrays.items()}


def as_floats(model: Model, given: Mapping[str, Array | str]) -> dict[str, Array]:
    """Photos are normalised here, so that the device and the reference start from the same numbers."""
    arrays = {}
    for port in model.inputs:
        value = given[port.name]
        array = host_array(port, value if is_photo(value) or np.shape(value) != port.shape[1:] else np.array([value]))
        if is_photo(value):
            factor, shift = normalisation(port)
            array = array * factor + shift
            array = np.ascontiguousarray(array if port.layout == "nhwc" else np.moveaxis(array, -1, 1))
        arrays[port.name] = array
    return arrays


def by_value(model: Model, saved: Mapping[str, Array]) -> tuple[dict[str, Array], list[str]]:
    """Tensors saved by layer, block or output, keyed by the value that holds them; and the names that are none."""
    values = {port.name: port.name for port in model.inputs}
    for layer in model.layers:
        values[layer.path] = values[layer.inputs[0]] if layer.kind == "identity" else layer.path
    values |= {block: values[last] for block, last in model.aliases.items() if last in values}
    expected = {values[name]: array for name, array in saved.items() if name in values}
    for port in model.outputs:
        if port.name in saved and port.name not in values:
            array = saved[port.name]
            expected[values[port.source]] = np.moveaxis(array, -1, 1) if port.layout == "nhwc" else array
    for given in model.inputs:  # not something that the run computes
        expected.pop(given.name, None)
    return expected, [name for name in saved if name not in values and all(p.name != name for p in model.outputs)]


def compare(
    net: Pipeline, inputs: Mapping[str, Array], expected: Mapping[str, Array] | None, tolerance: float | None
) -> list[Finding]:
    """A finding for each operator that has an expected tensor. An error includes what the operator inherited."""
    engine = net.engine
    if expected is None:
        expected = evaluate(engine.graph, net.blueprint.weights, inputs)
    findings, usual = [], TOLERANCES["f32"]
    types = {node.name: node.options.dtype for node in engine.graph.nodes}
    for index, (operator, result) in enumerate(engine.executable.trace(inputs)):
        usual = max(
            usual, *(TOLERANCES.get(dtype, 0) for dtype in (operator.output.dtype, *_of(types, operator.layers)))
        )
        if operator.value in expected:
            allowed = usual if tolerance is None else tolerance
            peak, error, fault = _judge(result, np.asarray(expected[operator.value], np.float64), allowed)
            about = index, operator.kind, operator.layers, operator.value, operator.output.dtype
            findings.append(Finding(*about, peak, error, allowed, fault))
    return findings


def _of(types: Mapping[str, str], layers: Collection[str]) -> list[str]:
    return [types[layer] for layer in layers if layer in types]


def _judge(result: Array, wanted: Array, tolerance: float) -> tuple[float, float, str]:
    finite = np.isfinite(wanted)
    peak = float(np.abs(wanted[finite]).max(initial=0))
    if wanted.squeeze().shape != result.squeeze().shape:
        last = wanted.ndim == 4 and np.moveaxis(wanted, -1, 1).shape == result.shape
        advice = "; save it with the channels first" * last
        return peak, np.nan, f"has the shape {show(result.shape)}, but {show(wanted.shape)} was expected{advice}"
    wanted, finite = wanted.reshape(result.shape), finite.reshape(result.shape)
    if not np.isfinite(result[finite]).all():
        return peak, np.inf, f"overflows: it is not finite where values up to {peak:.3g} were expected"
    if np.isfinite(result[~finite]).any():
        return peak, np.inf, "is finite where infinity or NaN was expected"
    error = relative_error(result[finite], wanted[finite]) if finite.any() else 0.0
    return peak, error, f"drifts: its error is {error:.2e}, above {tolerance:g}" * (error > tolerance)
