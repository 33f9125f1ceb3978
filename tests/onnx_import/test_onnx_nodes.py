"""The onnx package's own node tests: each gives the expected values, or is refused by name."""

import random
import warnings
from functools import cache

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx_support import EVERYTHING, assert_same, by_device, by_reference

from pipeline.errors import ModelError
from pipeline.formats.onnx import convert
from pipeline.formats.onnx.refusal import Unsupported
from pipeline.formats.onnx.translation import SUPPORTED

# The operators that stand for a layer kind.
CORE = {
    *("Conv", "ConvTranspose", "Gemm", "MatMul", "BatchNormalization", "LayerNormalization", "InstanceNormalization"),
    *("GroupNormalization", "LRN", "LpNormalization", "Softmax", "LogSoftmax", "MaxPool", "AveragePool"),
    *("GlobalAveragePool", "GlobalMaxPool", "ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ArgMax", "ArgMin"),
    *("Add", "Sub", "Mul", "Div", "Max", "Min", "Pow", "Relu", "Clip", "LeakyRelu", "PRelu", "Elu", "Sigmoid", "Tanh"),
    *("Gelu", "Swish", "HardSwish", "HardSigmoid", "Softplus", "Mish", "Abs", "Sqrt", "Exp", "Log", "Erf", "Neg"),
    *("Reciprocal", "Identity", "Flatten", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Concat"),
    *("DepthToSpace", "SpaceToDepth", "Pad", "Resize", "Upsample"),
}
TYPED_TO_FOUR_DECIMALS = {"test_averagepool_2d_ceil_last_window_starts_on_pad"}
SETTINGS = {"Resize", "Upsample", "Pad", "Dropout"}  # their floating-point inputs after the first are settings


@cache
def cases():
    """Those that use a supported operator and have float32 results, or positions."""
    with warnings.catch_warnings(action="ignore"):
        found = load_model_tests(kind="node")
    return [
        case
        for case in found
        if operators(case) & SUPPORTED
        and (getattr(case.data_sets[0][1][0], "dtype", None) == np.float32 or operators(case) <= {"ArgMax", "ArgMin"})
        and all(isinstance(x, np.ndarray | np.generic) for arrays in case.data_sets[0] for x in arrays)
        and case.model.graph.input
    ]


def operators(case):
    return {node.op_type for node in case.model.graph.node}


def is_core(case):
    return len(case.model.graph.node) == 1 and operators(case) <= CORE and "_expanded" not in case.name


def outcome(case, folder, run, store_weights):
    """Whether it passed; a wrong value raises. Shapes and axes are bound as constants, and weights if asked."""
    model, (arrays, expected) = onnx.ModelProto(), case.data_sets[0]
    model.CopyFrom(case.model)
    inputs = {}
    for position, (info, array) in enumerate(zip(model.graph.input, arrays, strict=True)):
        if position and (store_weights or array.dtype.kind in "iub" or operators(case) <= SETTINGS):
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), info.name))
        else:
            inputs[info.name] = array
    onnx.save(model, folder / "node.onnx")
    try:
        description, weights = convert(folder / "node.onnx")
    except Unsupported as error:
        named = [*(f"({name}): " for name in operators(case)), *(f"put {info.name!r}: " for info in ports(model))]
        assert all(any(name in reason for name in named) for reason in error.reasons), error
        return False
    except ModelError as error:
        assert "uses opset" in str(error) and min(entry.version for entry in model.opset_import) < 9
        return False
    results = run(description, weights, inputs)
    if case.name in TYPED_TO_FOUR_DECIMALS:
        np.testing.assert_allclose(results["y"], expected[0], rtol=0, atol=1e-4)
    else:
        assert_same(results, dict(zip([info.name for info in model.graph.output], expected, strict=True)))
    return True


def ports(model):
    return [*model.graph.input, *model.graph.output]


def passing(chosen, folder, run, store_weights):
    passed, failures = [], []
    for case in chosen:
        try:
            passed += [case] * outcome(case, folder, run, store_weights)
        except Exception as error:  # one run names them all
            failures.append(f"{case.name}: {error!r:.300}")
    assert not failures, "\n".join(failures)
    return passed


@pytest.mark.parametrize("store_weights", [False, True])
def test_translation_is_right_or_refused(tmp_path, store_weights):
    passed = passing(cases(), tmp_path, by_reference, store_weights)
    core, core_passed = sum(map(is_core, cases())), sum(map(is_core, passed))
    print(f"passed {core_passed} of {core} for the layer kinds' operators, and {len(passed)} of {len(cases())} in all")
    assert core >= 390
    assert core_passed >= 0.85 * core


@pytest.mark.parametrize("store_weights", [False, True])
def test_device_is_right(tmp_path, store_weights):
    chosen = [
        case
        for case in cases()
        if "_expanded" not in case.name and not (store_weights and len(case.data_sets[0][0]) < 2)
    ]
    if not EVERYTHING:
        chosen = random.Random(store_weights).sample([case for case in chosen if is_core(case)], 10)
    passed = passing(chosen, tmp_path, by_device, store_weights)
    print(f"passed {len(passed)} of {len(chosen)}")
    assert len(passed) > len(chosen) / 2
