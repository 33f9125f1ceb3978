"""Run a graph, before any rewrite, in float64 NumPy. It checks the kernels and never stands in for them."""

from collections.abc import Mapping

import numpy as np

from pipeline.graph.graph import Graph
from pipeline.layers import KINDS
from pipeline.layers.kind import Array


def evaluate(graph: Graph, weights: Mapping[str, Array], inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Every value of the graph, in N, C, H, W order."""
    values = {}
    for port in graph.inputs:
        array = np.asarray(inputs[port.name], np.float64)
        values[port.value] = np.moveaxis(array, -1, 1) if port.layout == "nhwc" else array
    with np.errstate(all="ignore"):
        for node in graph.nodes:
            tensors = {role: np.asarray(weights[name], np.float64) for role, name in node.tensors.items()}
            values[node.name] = KINDS[node.kind].reference(node.params, [values[name] for name in node.inputs], tensors)
    return values


def reference_outputs(graph: Graph, weights: Mapping[str, Array], inputs: Mapping[str, Array]) -> dict[str, Array]:
    """The outputs, each in the layout the caller asked for."""
    values = evaluate(graph, weights, inputs)
    return {
        port.name: np.moveaxis(values[port.value], 1, -1) if port.layout == "nhwc" else values[port.value]
        for port in graph.outputs
    }


def relative_error(result: Array, reference: Array) -> float:
    """max |result − reference| ÷ max |reference|: the measure of the accuracy promise. NaN if either holds one."""
    with np.errstate(all="ignore"):
        difference = np.where(result == reference, 0, np.abs(result - reference)).max()
        return float(difference and difference / np.abs(reference[np.isfinite(reference)]).max(initial=0))
