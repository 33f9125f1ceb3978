import copy
import gc
import os
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from interface_kit import COLOURS, DENSE, ROW_SOFTMAX, WEIGHTS, dense, model, paint, rows, save, scores
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from pyopencl import CommandQueue
from pyopencl.array import Array, to_device

import pipeline


def softmax_down(x):
    return np.exp(x) / np.exp(x).sum(0)


def test_a_call_gives_the_first_output_and_run_gives_all(dense_net):
    x = rows(2)
    results = dense_net.run({"x": x})
    assert list(results) == ["positive", "raw"]
    assert_array_equal(results["raw"], dense(x))
    assert_array_equal(dense_net(x), np.maximum(dense(x), 0))
    assert dense_net(x).dtype == np.float32


def test_a_pipeline_describes_itself(dense_net, colour_net):
    assert [(port.name, port.shape) for port in dense_net.inputs] == [("x", (2, 3))]
    assert [(port.name, port.shape) for port in dense_net.outputs] == [("positive", (2, 2)), ("raw", (2, 2))]
    assert colour_net.outputs[0].labels == tuple(COLOURS)
    assert [layer for operator in dense_net.operators for layer in operator.layers] == ["fc", "act"]
    assert all(operator.config_id for operator in dense_net.operators)
    assert dense_net.memory.arena_bytes >= dense_net.memory.live_bytes


def test_only_what_the_outputs_need_is_run():
    net = pipeline.load(DENSE, weights=WEIGHTS, batch=2, outputs=["fc"])
    assert [layer for operator in net.operators for layer in operator.layers] == ["fc"]
    assert_array_equal(net(rows(2)), dense(rows(2)))


@pytest.mark.parametrize("count", [0, 1, 3, 4, 7])
def test_any_number_of_rows(dense_net, count):
    x = rows(count)
    assert_array_equal(dense_net.run({"x": x})["raw"], dense(x))
    result = dense_net.run({"x": to_device(dense_net.queue, x)})["raw"]
    assert isinstance(result, Array)
    assert_array_equal(result.get(), dense(x))


def test_rows_that_are_combined_are_never_cut_into_chunks():
    net, x = pipeline.load(ROW_SOFTMAX, batch=2), rows(3) / 4
    assert_allclose(net(x), softmax_down(x), 1e-5)
    assert_allclose(net(to_device(net.queue, x)).get(), softmax_down(x), 1e-5)
    assert_allclose(net(x[:2]), softmax_down(x[:2]), 1e-5)


def test_weights_that_fit_one_number_of_rows_are_not_used_for_another():
    net = pipeline.load(model([{"reshape": {"shape": [1, -1]}}, {"dense": {"out": 2}}]), weights="random")
    with pytest.raises(pipeline.InputError, match="fit 1 rows, not 2"):
        net(rows(2))


def test_a_result_is_the_callers_own(dense_net):
    first, on_device = dense_net(rows(2)), dense_net(to_device(dense_net.queue, rows(2)))
    dense_net(rows(2, seed=5))
    dense_net(to_device(dense_net.queue, rows(2, seed=5)))
    assert_array_equal(first, np.maximum(dense(rows(2)), 0))
    assert_array_equal(on_device.get(), first)


class OnlyArray:
    def __init__(self, x):
        self.__array__ = lambda *arguments, **options: x


class OnlyDLPack:
    def __init__(self, x):
        self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__


FORMS = {
    "transposed": np.asfortranarray,
    "reversed": lambda x: x[::-1].copy()[::-1],
    "strided": lambda x: np.repeat(x, 2, 1)[:, ::2],
    "read-only": lambda x: np.frombuffer(x.tobytes(), np.float32).reshape(x.shape),
    "misaligned": lambda x: np.frombuffer(bytearray(b"." + x.tobytes()), np.float32, offset=1).reshape(x.shape),
    "float64": lambda x: x.astype(float),
    "float16": lambda x: x.astype(np.float16),
    "int8": lambda x: x.astype(np.int8),
    "big-endian": lambda x: x.astype(">f4"),
    "lists": lambda x: x.tolist(),
    "__array__": OnlyArray,
    "DLPack": OnlyDLPack,
    "torch": lambda x: pytest.importorskip("torch").tensor(x, requires_grad=True).bfloat16(),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_input_in_any_form_gives_the_result_for_its_values(dense_net, form):
    assert_array_equal(dense_net.run({"x": FORMS[form](rows(2))})["raw"], dense(rows(2)))


def test_bytes_are_numbers_and_not_a_photo(colour_net):
    assert_array_equal(colour_net(np.full((2, 3, 4, 4), 7, np.uint8)), np.full((2, 3), 7))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: net(np.zeros((2, 4))), "`x` must be [batch, 3], but is [2, 4]"),
        (lambda net: net(np.zeros(3)), "add the batch axis"),
        (lambda net: net(), "called with 0"),
        (lambda net: net.run({"y": rows(2)}), "inputs are x, but it got y"),
        (lambda net: net.run(rows(2)), "expected a mapping"),
        (lambda net: net(None), "not a NoneType"),
        (lambda net: net([[1, 2, 3], [4]]), "cannot be read as an array"),
        (lambda net: net(rows(2) * 1j), "real numbers"),
        (lambda net: net(np.full((2, 3), 1e300)), "too large for float32"),
        (lambda net: net("cat.jpg"), "give it an `image` entry"),
        (lambda net: net(to_device(net.queue, np.zeros((2, 3)))), "float64, but on the device it must be float32"),
        (lambda net: net(to_device(net.queue, np.zeros((3, 2), np.float32)).T), "contiguous"),
        (lambda net: net(to_device(CommandQueue(net.queue.context), rows(2))), "another queue"),
    ],
)
def test_a_wrong_input_is_named(dense_net, call, message):
    with pytest.raises(pipeline.InputError, match=re.escape(message)):
        call(dense_net)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"batch": 0}, pipeline.UsageError, "batch"),
        ({"batch": 2.0}, pipeline.UsageError, "batch"),
        ({"dtype": "f8"}, pipeline.UsageError, "f8"),
        ({"outputs": ["rav"]}, pipeline.UsageError, "raw"),
        ({"params": {"width": 3}}, pipeline.UsageError, "width"),
        ({"tuning": 3}, pipeline.UsageError, "tuning"),
        ({"weights": 3}, pipeline.UsageError, "weights"),
        ({"weights": None}, pipeline.ModelError, "names no weights"),
        ({"device": "abacus"}, pipeline.DeviceError, "no device 'abacus'"),
        ({"device": 99}, pipeline.DeviceError, "no device 99"),
    ],
)
def test_a_wrong_argument_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        pipeline.load(DENSE, **{"weights": WEIGHTS} | arguments)


def test_a_device_is_chosen_by_kind_index_or_name(dense_net):
    from pipeline.runtime.devices import select_device

    device = dense_net.device
    assert {
        select_device(spec) for spec in (device.kind, device.index, str(device.index), device.name[2:].upper())
    } == {device}


def test_a_slice_of_a_device_array_is_read_from_its_own_start(dense_net):
    assert_array_equal(dense_net.run({"x": to_device(dense_net.queue, rows(3))[1:]})["raw"].get(), dense(rows(3)[1:]))


def test_several_inputs_go_by_order_or_name_and_may_lack_a_batch_axis():
    inputs = {"a": {"shape": ["batch", 3]}, "b": {"shape": [1, 3]}}
    net = pipeline.load({"format": 1, "inputs": inputs, "layers": [{"sub": {"from": ["a", "b"]}}]}, batch=2)
    a, b = rows(5), rows(1, seed=1)
    assert_array_equal(net(a, b), a - b)
    assert_array_equal(net.run({"b": b, "a": a})["output"], a - b)


def test_pillow_images_paths_and_bytes_are_photos(colour_net, tmp_path):
    path = paint(tmp_path / "a.png", "red")
    photos = [Image.new("RGB", (30, 5), COLOURS["blue"]), path, path.read_bytes()]
    assert_allclose(colour_net(photos), [scores("blue"), scores("red"), scores("red")], atol=1e-5)
    assert_allclose(colour_net(str(path)), [scores("red")], atol=1e-5)


def test_f16_overflow_is_an_error_that_says_how_to_find_the_layer():
    net = pipeline.load(
        model([{"dense": {"name": "fc", "out": 2}}, "relu", "relu"]), weights=WEIGHTS, batch=2, dtype="f16", fuse=False
    )
    huge, nan = [3e4, 3e4, 3e4], [np.nan, 0, 0]
    for x in ([huge, [0, 0, 0]], [nan, huge], [[0, 0, 0]] * 2 + [huge]):
        with pytest.raises(pipeline.InputError, match="pipeline compare"):
            net(np.float32(x))
    assert np.isnan(net(np.float32([nan, [1, 1, 1]]))).tolist() == [[True, True], [False, False]]
    assert_array_equal(net(to_device(net.queue, np.ones((2, 3), np.float16))).get(), [[6.5, 0]] * 2)
    good, bad = net.map([[1, 1, 1], huge], keep_going=True)
    assert good.tolist() == [6.5, 0]
    assert isinstance(bad, pipeline.InputError)


def test_a_pipeline_outlives_its_files_and_arrays(folder):
    weights = copy.deepcopy(WEIGHTS)
    coupled = model([{"dense": {"name": "fc", "out": 2}}, {"softmax": {"axis": 0}}])
    from_files, from_arrays = pipeline.load("dense.yaml", batch=2), pipeline.load(coupled, weights=weights, batch=2)
    os.remove("dense.yaml")
    os.remove("dense.npz")
    weights["fc.weight"][:] = 0
    x = rows(3) / 16
    assert_array_equal(from_files.run({"x": x})["raw"], dense(x))
    assert_allclose(from_arrays(x), softmax_down(dense(x)), 1e-5)


def test_a_changed_file_is_not_compiled_for_a_new_size(folder, monkeypatch):
    net = pipeline.load(save("softmax.yaml", ROW_SOFTMAX), batch=2)
    monkeypatch.chdir("/")
    assert_allclose(net(rows(3) / 4), softmax_down(rows(3) / 4), 1e-5)
    os.utime(save(folder / "softmax.yaml", model(["relu"])), (1, 1))
    with pytest.raises(pipeline.ModelError, match="has changed"):
        net(rows(4))


def test_threads_share_a_pipeline_and_pipelines_share_a_device(dense_net):
    other = pipeline.load(DENSE, weights={name: -tensor for name, tensor in WEIGHTS.items()}, batch=2)

    def check(seed):
        (net, sign), x = [(dense_net, 1), (other, -1)][seed % 2], rows(1 + seed % 5, seed)
        result = net.run({"x": to_device(net.queue, x)})["raw"].get() if seed % 3 else net.run({"x": x})["raw"]
        return np.array_equal(result, sign * dense(x))

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(check, range(300)))


def test_a_closed_pipeline_says_so_and_its_results_stay_valid():
    with pipeline.load(DENSE, weights=WEIGHTS, batch=2) as net:
        result = net.run({"x": to_device(net.queue, rows(2))})["raw"]
    net.close()
    gc.collect()
    assert_array_equal(result.get(), dense(rows(2)))
    with pytest.raises(pipeline.UsageError, match="closed"):
        net(rows(2))


def test_a_pipeline_is_not_pickled(dense_net):
    with pytest.raises(pipeline.UsageError, match="Predictor"):
        pickle.dumps(dense_net)


def test_a_tensor_past_the_index_range_is_refused():
    with pytest.raises(pipeline.Error, match="32768"):
        pipeline.load(model(["relu"], [1, 3, 32768, 32768]))


def test_a_model_too_large_for_the_device_is_refused_with_both_sizes(dense_net):
    count = dense_net.device.cl.global_mem_size // 2**28 + 1
    layers = [{"dense": {"out": 2**13, "bias": False}}] * count
    with pytest.raises(pipeline.DeviceError, match=r"\d [GM]i?B.*\d [GM]i?B"):
        pipeline.load(model(layers, [1, 2**13]), weights="random")
