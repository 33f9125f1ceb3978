"""A file as people save it means what the clean one does, or is refused for a stated cause."""

import json
import re
from dataclasses import replace

import pytest
import yaml

import pipeline
from pipeline.description.locating import shipped_models
from pipeline.description.reader import read_model
from pipeline.resources import MODELS

FORMS = {
    "a byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16 and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian UTF-16": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-le"),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "document markers": lambda text: f"%YAML 1.2\n---\n{text}...\n".encode(),
    "an empty second document": lambda text: f"---\n{text}---\n".encode(),
    "comments": lambda text: text.replace("\n", "  # größe 大小\n").encode(),
    "trailing blanks": lambda text: text.replace("\n", " \t\n").encode(),
    "no last line break": lambda text: text.rstrip().encode(),
    "indented throughout": lambda text: re.sub(r"(?m)^", "    ", text).encode(),
    "block style": lambda text: yaml.safe_dump(yaml.safe_load(text), sort_keys=False).encode(),
    "JSON": lambda text: json.dumps(yaml.safe_load(text), indent="\t").encode(),
}


def meaning(model):
    layers = [replace(layer, position=None, uses=()) for layer in model.layers]
    return model.name, model.inputs, layers, model.outputs, model.tensors, model.weights.location


@pytest.mark.parametrize("form", FORMS)
def test_every_shipped_model_saved_again(form, tmp_path):
    for name in shipped_models():
        (tmp_path / "copy.yaml").write_bytes(FORMS[form]((MODELS / f"{name}.yaml").read_text("utf-8")))
        assert meaning(read_model(tmp_path / "copy.yaml")) == meaning(read_model(name))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lines_and_columns_count_characters(encoding, tmp_path):
    text = "format: 1\r\ninputs: {x: {shape: [1, 4]}}\r\nlayers: [relu: {name: 层}, rellu]\r\n"
    (tmp_path / "m.yaml").write_bytes(text.encode(encoding))
    (problem,) = pipeline.validate(tmp_path / "m.yaml")
    assert (problem.line, problem.column) == (3, 27)
    *_, line, caret = str(problem).split("\n")
    assert caret.index("^") == line.index("rellu") + 1  # the ideograph is two cells wide


@pytest.mark.parametrize(
    ("data", "rule", "words"),
    [
        ("format: 1\nname: café\n".encode("cp1252"), "encoding", "save it as UTF-8"),
        (b"format: 1\nname: \x1b[31m\n", "encoding", "U+001B"),
        ("format: 1\nname:\xa0net\nlayers: []\n".encode(), "syntax", "no-break"),
        ("# net\nformat:\xa01\nname: net\n".encode(), "syntax", "no-break"),
        (b"\n```yaml\nformat: 1\n```\n", "syntax", "Markdown"),
    ],
)
def test_what_cannot_be_read_names_the_cause_and_the_line(data, rule, words, tmp_path):
    (tmp_path / "m.yaml").write_bytes(data)
    (problem,) = pipeline.validate(tmp_path / "m.yaml")
    assert (problem.line, problem.rule) == (2, rule)
    assert words in problem.message
    assert "\x1b" not in str(problem)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_labels_saved_on_windows(encoding, tmp_path):
    (tmp_path / "names.txt").write_bytes("Kätzchen\r\n犬\r\n\r\n".encode(encoding))
    text = "format: 1\ninputs: {x: {shape: [1, 2]}}\nlayers: [softmax]\noutputs: {y: {from: 0, labels: names.txt}}"
    (tmp_path / "m.yaml").write_text(text)
    assert read_model(tmp_path / "m.yaml").outputs[0].labels == ("Kätzchen", "犬")
