import csv
import json
import os
from pathlib import Path

import numpy as np
import pytest
from interface_kit import CAT, COLOUR, COLOURS, ROOT, ROW_SOFTMAX, cli, dense, model, paint, rows, save, scores
from numpy.testing import assert_allclose, assert_array_equal

from pipeline.api.blueprint import Blueprint
from pipeline.tools import job


def records(text):
    return [json.loads(line, parse_constant=pytest.fail) for line in text.splitlines()]


def test_the_cat_is_recognised(resnet18_checkpoint, tmp_path):
    result = cli("run", "resnet18", CAT, "-o", tmp_path / "logits.npy")
    expected = np.load(ROOT / "tests/data/logits.npz")["resnet18/cat.jpg"].ravel()
    assert np.abs(np.load(tmp_path / "logits.npy")[0] - expected).max() < 1e-4 * np.abs(expected).max()
    labels = (ROOT / "models/imagenet-labels.txt").read_text().splitlines()
    assert result.stdout.splitlines()[1].endswith(labels[expected.argmax()])


def test_classes_are_printed_best_first(folder):
    paint("a.png", "green")
    assert cli("run", "colour.yaml", "a.png", "--top", 2).output == "a.png\n    1.7647  green\n   -0.9647  blue\n"
    [record] = records(cli("run", "colour.yaml", "a.png", "--json").stdout)
    best = [
        {"index": i, "label": list(COLOURS)[i], "score": pytest.approx(scores("green")[i], 1e-5)} for i in (1, 2, 0)
    ]
    assert record == {"input": "a.png", "top": best}


def test_an_output_without_labels_is_summarised_or_given_whole(folder):
    np.save("x.npy", np.float32([1, 0, 0]))
    assert "raw: [1, 2], min -5, mean -1.75, max 1.5" in cli("run", "dense.yaml", "x.npy").stdout
    outputs = {"positive": [1.5, 0], "raw": [1.5, -5]}
    assert records(cli("run", "dense.yaml", "x.npy", "--json").stdout) == [{"input": "x.npy", "outputs": outputs}]
    np.save("x.npy", np.float32([np.nan, 0, 0]))
    assert records(cli("run", "dense.yaml", "x.npy", "--json").stdout)[0]["outputs"]["raw"] == [None, None]


def test_a_bad_photo_costs_no_other_result_and_shifts_no_row(folder):
    names = ["photos/a.PNG", "photos/b.jpg", "photos/c.bmp", "photos/more/d.tiff"]
    for name, colour in zip(names, ["red", "red", "blue", "green"], strict=True):
        paint(name, colour)
    Path(names[1]).write_text("not a photo")
    for other in ("notes.txt", "._a.PNG"):
        Path("photos", other).touch()
    files = [f"-or.{suffix}" for suffix in ("npy", "npz", "jsonl", "csv", "txt")]
    result = cli("run", "colour.yaml", "photos", "--batch", 2, "--json", *files, status=1)
    assert "error: photos/b.jpg: not a photo" in result.stderr
    assert "skipped 2 files" in result.stderr
    expected = [scores("red"), [np.nan] * 3, scores("blue"), scores("green")]
    assert_allclose(np.load("r.npy"), expected, atol=1e-5)
    assert_allclose(np.load("r.npz")["scores"], expected, atol=1e-5)
    assert Path("r.txt").read_text().splitlines() == names
    assert Path("r.jsonl").read_text() == result.stdout
    assert [(each["input"], "error" in each) for each in records(result.stdout)] == [(n, n == names[1]) for n in names]
    table = list(csv.DictReader(Path("r.csv").read_text().splitlines()))
    assert [(row["label_1"], bool(row["error"])) for row in table] == [
        ("red", False),
        ("", True),
        ("blue", False),
        ("green", False),
    ]
    assert float(table[2]["score_1"]) == pytest.approx(scores("blue")[2])


def test_any_layer_can_be_saved(folder):
    paint("a.png", "red")
    assert cli("run", "colour.yaml", "a.png", "--outputs", "pool,scores", "-oe.npz", "-oe.csv", "-q").output == ""
    assert_allclose(np.load("e.npz")["pool"], scores("red").reshape(1, 3, 1, 1), atol=1e-5)
    [row] = csv.DictReader(Path("e.csv").read_text().splitlines())
    assert_allclose([float(row[f"pool_{index}"]) for index in range(3)], scores("red"), atol=1e-5)


def test_users_text_stays_text(folder):
    labels = ["=1+1", '@a,"b"', "\x1b[2J[bold]"]
    save("odd.yaml", COLOUR | {"outputs": {"scores": {"from": "means", "labels": labels}}})
    names = [paint(name, (255, 128, 0)) for name in ("+x\n.png", os.fsdecode(b"caf\xe9.png"))]
    result = cli("run", "odd.yaml", *names, "-or.csv", "-or.jsonl")
    assert "\\x1b[2J[bold]" in result.stdout
    with open("r.csv", newline="") as file:
        row = next(csv.DictReader(file))
    assert (row["input"], row["label_1"], row["label_2"]) == ("'+x\n.png", "'=1+1", '\'@a,"b"')
    assert float(row["score_3"]) < 0
    assert [record["input"] for record in records(Path("r.jsonl").read_text())] == names


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("x.npy", lambda x: np.save("x.npy", x)),
        ("x.npy", lambda x: np.save("x.npy", np.asfortranarray(x, ">f8"))),
        ("x.npz", lambda x: np.savez("x.npz", x=x)),
        ("x.npz", lambda x: np.savez_compressed("x.npz", x=x)),
    ],
)
def test_an_array_is_run_in_parts_and_each_row_is_an_input(folder, monkeypatch, name, write):
    monkeypatch.setattr(job, "BYTES_IN_PART", 60)
    write(rows(13))
    result = cli("run", "dense.yaml", name, "--batch", 2, "--json", "-oy.npy", "-oy.npz")
    assert [record["input"] for record in records(result.stdout)] == [f"{name}[{row}]" for row in range(13)]
    assert_array_equal(np.load("y.npy"), np.maximum(dense(rows(13)), 0).astype(np.float32), strict=True)
    assert_array_equal(np.load("y.npz")["raw"], dense(rows(13)))


def test_an_array_is_mapped_and_not_read(folder):
    np.save("x.npy", rows(5))
    np.savez("x.npz", x=rows(5))
    for part in job.Job(["x.npy", "x.npz"], Blueprint("dense.yaml"), 1).parts():
        assert isinstance(next(part.items())["x"], np.memmap)


def test_rows_that_the_model_combines_are_run_together(folder):
    np.save("x.npy", np.zeros((3, 3)))
    save("m.yaml", ROW_SOFTMAX | {"outputs": {"p": {"from": "0", "labels": ["a", "b", "c"]}}})
    result = cli("run", "m.yaml", "x.npy", "-oy.npy", "--json")
    assert_allclose(np.load("y.npy"), np.full((3, 3), 1 / 3))
    assert [record["input"] for record in records(result.stdout)] == ["x.npy[0]", "x.npy[1]", "x.npy[2]"]


def test_set_reads_values_as_a_model_file_does(folder):
    np.save("x.npy", np.float32([[-2, 0, 1]]))
    save("m.yaml", model([{"leaky_relu": {"slope": "$slope"}}], params={"slope": 1}))
    cli("run", "m.yaml", "x.npy", "--set", "slope=010", "-oy.npy")
    assert np.load("y.npy").tolist() == [[-20, 0, 1]]


@pytest.mark.parametrize(
    ("count", "kind", "batch"), [(1, "gpu", 1), (100, "gpu", 1), (2000, "cpu", 8), (20000, "gpu", 64)]
)
def test_the_batch_suits_the_device_and_the_job(count, kind, batch):
    photos = job.Job([str(CAT)], Blueprint("resnet50"), 1)
    photos.count = count
    assert photos.batch(kind) == batch


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("resnet51 a.png", 1, "did you mean `resnet50`"),
        ("typo.yaml x.npy", 1, "typo.yaml:"),
        ("dense.yaml x.npy --weights x.npz", 1, "no `fc.weight`"),
        ("dense.yaml wide.npy", 1, "wide.npy: the input `x` must be [batch, 3], but is [2, 4]"),
        ("dense.yaml dense.npz", 1, "dense.npz: the model's inputs are x"),
        ("dense.yaml cut.npy", 1, "cut.npy is cut short"),
        ("dense.yaml flipped.npz", 1, "flipped.npz is cut short, damaged"),
        ("dense.yaml objects.npy", 1, "pickled"),
        ("dense.yaml none.npy", 1, "none.npy: No such file"),
        ("dense.yaml a.png", 1, "give it an `image` entry"),
        ("colour.yaml none.png", 1, "none.png: there is no such file"),
        ("colour.yaml empty", 1, "no photos in empty"),
        ("colour.yaml dense.yaml", 1, "dense.yaml: not a photo"),
        ("colour.yaml", 2, "Missing argument"),
        ("colour.yaml a.png --set size", 2, "NAME=VALUE"),
        ("colour.yaml a.png --outputs poll", 2, "did you mean `pool`"),
        ("colour.yaml a.png -o r.xlsx", 2, "must end in"),
        ("colour.yaml a.png -o no/r.npy", 2, "no folder no"),
        ("dense.yaml x.npy -o ./x.npy", 2, "already an input"),
        ("colour.yaml a.png --device abacus", 3, "no device 'abacus'"),
    ],
)
def test_a_mistake_gives_one_error_and_loses_nothing(folder, line, status, message):
    paint("a.png", "red")
    os.mkdir("empty")
    save("typo.yaml", model(["rleu"]))
    np.save("x.npy", rows(2))
    np.savez("x.npz", x=rows(2))
    np.save("wide.npy", np.zeros((2, 4)))
    np.save("objects.npy", np.array([{}]))
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-1])
    np.savez("flipped.npz", x=np.ones((5000, 3), np.float32))
    data = bytearray(Path("flipped.npz").read_bytes())
    data[30000] ^= 1
    Path("flipped.npz").write_bytes(data)
    Path("earlier.npy").write_text("precious")
    before = {path: path.is_file() and path.read_bytes() for path in folder.iterdir()}
    result = cli("run", *line.split(), "-oearlier.npy", status=status)
    assert message in result.stderr
    assert result.stdout == ""
    assert {path: path.is_file() and path.read_bytes() for path in folder.iterdir()} == before
