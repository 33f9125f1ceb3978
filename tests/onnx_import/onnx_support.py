"""Small ONNX models, and the three ways to run one: the float64 reference, the device and ONNX Runtime."""

import os

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import pipeline
from pipeline.description.reader import read_model
from pipeline.formats.onnx import convert
from pipeline.graph.build import build_graph
from pipeline.graph.reference import reference_outputs, relative_error

# Compiling kernels is slow, so by default only samples run on the device.
EVERYTHING = os.environ.get("PIPELINE_TEST_ALL") == "1"
TOLERANCE = 1e-4


class Builder:
    """`graph.Relu(x)` adds a node and returns its output's name. An argument that is not a name is stored."""

    def __init__(self, opset=18, seed=0):
        self.opset, self.random = opset, np.random.default_rng(seed)
        self.nodes, self.inputs, self.stored = [], [], []

    def input(self, *shape, name="x", element=onnx.TensorProto.FLOAT):
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def weights(self, *shape, name=None):
        return self.store(self.random.normal(size=shape), name)

    def store(self, value, name=None):
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.stored.append(numpy_helper.from_array(array, name or f"val_{len(self.stored)}"))
        return self.stored[-1].name

    def __getattr__(self, operator):
        def add(*inputs, name=None, results=1, **attributes):
            names = [each if isinstance(each, str) else self.store(each) for each in inputs]
            outputs = [name or f"{len(self.nodes)}_{index}" for index in range(results)]
            self.nodes.append(helper.make_node(operator, names, outputs, name, **attributes))
            return outputs[0] if results == 1 else outputs

        return add

    def model(self, *outputs):
        outputs = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, outputs, self.stored)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def save(self, folder, *outputs):
        onnx.save(self.model(*outputs), folder / "model.onnx")
        return folder / "model.onnx"


def kinds(description):
    return [layer if isinstance(layer, str) else next(iter(layer)) for layer in description["layers"]]


def _rows(description, inputs):
    batched = [name for name, port in description["inputs"].items() if port["shape"][0] == "batch"]
    return len(inputs[batched[0]]) if batched else 1


def by_reference(description, weights, inputs):
    model = read_model(description, batch=_rows(description, inputs))
    assert {name: spec.shape for name, spec in model.tensors.items()} == {k: v.shape for k, v in weights.items()}
    return reference_outputs(build_graph(model), weights, {name: np.atleast_1d(x) for name, x in inputs.items()})


def by_device(description, weights, inputs):
    net = pipeline.load(description, weights=weights, batch=_rows(description, inputs))
    return net.run({name: np.atleast_1d(x) for name, x in inputs.items()})


def by_onnx_runtime(path, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return dict(zip([port.name for port in session.get_outputs()], session.run(None, inputs), strict=True))


def random_inputs(description, rows=1):
    random = np.random.default_rng(1)
    return {
        name: random.standard_normal([rows if size == "batch" else size for size in port["shape"]], np.float32)
        for name, port in description["inputs"].items()
    }


def assert_same(results, expected):
    assert list(results) == list(expected)
    for name, result in results.items():
        wanted = np.atleast_1d(expected[name]).astype(float)
        assert result.shape == wanted.shape, name
        known = ~np.isnan(wanted)
        assert (np.isnan(result) != known).all(), name
        assert not known.any() or relative_error(result[known], wanted[known]) <= TOLERANCE, name


def imported(path, shapes=None, rows=(1, 3), run=by_reference):
    """The description of a model, once it has given the same results as ONNX Runtime."""
    description, weights = convert(path, shapes)
    batched = any(port["shape"][0] == "batch" for port in description["inputs"].values())
    for count in rows if batched else [1]:
        inputs = random_inputs(description, count)
        assert_same(run(description, weights, inputs), by_onnx_runtime(path, inputs))
    return description
