import itertools
import threading
import weakref

import numpy as np
import pytest
from interface_kit import COLOURS, ROW_SOFTMAX, dense, paint, rows, scores
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import pipeline


def test_results_keep_the_order_of_photos_that_take_unequal_times(colour_net, tmp_path):
    colours = [(index, 0, 255 - index) for index in range(25)]
    for index, colour in enumerate(colours):
        paint(tmp_path / f"{index:02}.png", colour, (500, 500) if index % 3 == 0 else (5, 5))
    (tmp_path / "notes.txt").touch()
    assert_allclose(list(colour_net.map(tmp_path)), list(map(scores, colours)), atol=1e-5)


def test_a_result_has_a_batch_axis_if_its_input_had(dense_net):
    x = rows(7)
    items = [x[0], x[1:2], {"x": x[2]}, x[3:6], x[6].tolist()]
    results = [result["raw"] for result in dense_net.map(items, all_outputs=True)]
    assert [result.shape for result in results] == [(2,), (1, 2), (2,), (3, 2), (2,)]
    assert_array_equal(np.vstack(results), dense(x))


def test_photos_and_arrays_may_be_mixed(colour_net):
    red, ones = Image.new("RGB", (4, 4), COLOURS["red"]), np.ones((3, 4, 4))
    assert_allclose(
        list(colour_net.map([red, ones, ones, red, red])),
        [scores("red"), [1] * 3, [1] * 3, scores("red"), scores("red")],
        atol=1e-5,
    )


def test_a_source_may_reuse_its_buffer(dense_net):
    def source():
        buffer = np.empty(3, np.float32)
        for buffer[:] in rows(30):
            yield buffer

    assert_array_equal(list(dense_net.map(source())), np.maximum(dense(rows(30)), 0))


def test_a_bad_input_is_raised_in_its_turn_or_takes_its_place(colour_net, tmp_path):
    paths = [paint(tmp_path / "a.png", "red"), tmp_path / "gone.png", paint(tmp_path / "c.png", "blue")]
    results = colour_net.map(paths)
    assert_allclose(next(results), scores("red"), atol=1e-5)
    with pytest.raises(pipeline.InputError, match=r"gone\.png"):
        next(results)
    _, error, last = colour_net.map(paths, keep_going=True)
    assert isinstance(error, pipeline.InputError)
    assert_allclose(last, scores("blue"), atol=1e-5)


def test_inputs_never_share_a_batch_in_which_they_would_affect_each_other():
    net = pipeline.load(ROW_SOFTMAX, batch=2)
    assert_allclose(list(net.map([np.zeros((2, 3))] * 3)), np.full((3, 2, 3), 0.5))


def test_an_endless_source_is_read_only_a_little_ahead_and_nothing_is_kept(dense_net):
    taken, threads = itertools.count(), threading.active_count()
    results = dense_net.map(np.full(3, index) for index in taken)
    seen = [weakref.ref(result.base) for result in itertools.islice(results, 2000)]
    assert sum(result() is not None for result in seen) <= 4
    results.close()
    assert next(taken) < 2600  # two for each core
    assert threading.active_count() == threads
