"""The published schema stands alone: these tests use stock jsonschema and stock PyYAML."""

import json

import pytest
import yaml
from click.testing import CliRunner
from jsonschema import Draft202012Validator

from pipeline.cli import main
from pipeline.description.locating import shipped_models
from pipeline.layers import KINDS
from pipeline.resources import MODELS, SCHEMAS

TEXT = (SCHEMAS / "model.schema.json").read_text("utf-8")
SCHEMA = json.loads(TEXT)


def accepts(text):
    return Draft202012Validator(SCHEMA).is_valid(yaml.safe_load(text))


def test_the_file_is_what_the_command_prints():
    assert CliRunner().invoke(main, ["schema"]).stdout == TEXT, "run: pipeline schema > schemas/model.schema.json"


def test_it_is_a_draft_2020_12_schema():
    assert SCHEMA["$schema"] == Draft202012Validator.META_SCHEMA["$id"]
    Draft202012Validator.check_schema(SCHEMA)


@pytest.mark.parametrize("name", shipped_models())
def test_it_accepts_a_shipped_model(name):
    assert accepts((MODELS / f"{name}.yaml").read_text("utf-8"))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("- flatten", "- flaten"),
        ("- max_pool:", "- maxpool:"),
        ("kernel: 7", "kernel_size: 7"),
        ("kernel: 7", "kernel: seven"),
        ("{name: bn3}", "{nmae: bn3}"),
        ("{eps: 1e-5}", "{epsilon: 1e-5}"),
        ("outputs:", "output:"),
    ],
)
def test_it_refuses_a_misspelling(right, wrong):
    assert not accepts((MODELS / "resnet50.yaml").read_text("utf-8").replace(right, wrong))


def test_every_parameter_has_a_description_and_its_default():
    for kind in KINDS.values():
        for parameter in kind.parameters:
            entry = SCHEMA["$defs"][f"kind.{kind.name}"]["properties"][parameter.name]
            assert parameter.help and entry["description"].startswith(parameter.help)
            assert "Required." in entry["description"] if parameter.required else entry["default"] == parameter.default
