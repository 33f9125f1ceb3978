import json
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import pipeline
from pipeline.api.blueprint import Blueprint
from pipeline.cli import main
from pipeline.operators.gemm import cores
from pipeline.operators.operator import Choice
from pipeline.runtime import tuning
from pipeline.runtime.devices import select_device
from pipeline.tools.tune import Tuner

MODEL = {
    "format": 1,
    "weights": "random",
    "inputs": {"x": {"shape": ["batch", 40]}},
    "layers": [{"dense": {"out": 70}}],
    "options": {"portable": True},
}
X = np.random.default_rng(0).standard_normal((9, 40), np.float32)


@pytest.fixture(autouse=True)
def own_store(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "user_file", lambda: tmp_path / "store" / "tuning.json")


def decision():
    (found,) = pipeline.load(MODEL, batch=9).engine.program.decisions.items()
    return found


def choice_with(path):
    return pipeline.load(MODEL, batch=9, tuning=path).operators[0].choice


def tuner():
    blueprint = Blueprint(MODEL)
    return Tuner(blueprint.model(9), blueprint.weights, select_device(), {})


def test_load_uses_the_users_store_unasked():
    name, found = decision()
    expected = pipeline.load(MODEL, batch=9)(X)
    tuning.user_file().parent.mkdir()
    tuning.store_choices(select_device(), {name: found.candidates[1]}, tuning.user_file())
    net = pipeline.load(MODEL, batch=9)
    assert net.operators[0].choice == found.candidates[1] != found.chosen
    np.testing.assert_allclose(net(X), expected, atol=1e-5)


def test_an_entry_past_the_work_group_limit_is_ignored(tmp_path):
    name, found = decision()
    tuning.store_choices(select_device(), {name: replace(found.candidates[1], group=1 << 20)}, tmp_path / "t.json")
    assert choice_with(tmp_path / "t.json") == found.chosen


@pytest.mark.parametrize("field", ["device", "driver", "kernels"])
def test_an_entry_from_elsewhere_is_ignored_and_kept(field, tmp_path):
    (name, found), path = decision(), tmp_path / "t.json"
    tuning.store_choices(select_device(), {name: found.candidates[1]}, path)
    document = json.loads(path.read_text())
    document["devices"][0][field] = "another"
    path.write_text(json.dumps(document))
    assert choice_with(path) == found.chosen
    tuning.store_choices(select_device(), {name: found.candidates[2]}, path)
    assert choice_with(path) == found.candidates[2]
    assert json.loads(path.read_text())["devices"][0] == document["devices"][0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_format_1_opens_whole(encoding, tmp_path):
    text = (Path(__file__).parent / "format-1.json").read_text()
    (tmp_path / "t.json").write_text(text, encoding, newline="\r\n")
    assert tuning.read(tmp_path / "t.json") == {
        ("a GPU", "1.0", "00"): {"dense": Choice("gemm", "tiled", (64, 32), 256)}
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{", "not a tuning file"), ("[]", "not a tuning file"), ('{"format": 2}', "format 2"), ("{}", "lacks")],
)
def test_a_damaged_file_is_named_unless_it_is_the_store(text, cause):
    tuning.user_file().parent.mkdir()
    tuning.user_file().write_text(text)
    assert pipeline.load(MODEL, batch=9)(X).shape == (9, 70)
    with pytest.raises(pipeline.Error, match=cause):
        choice_with(tuning.user_file())
    with pytest.raises(pipeline.Error, match=cause):
        tuning.store_choices(select_device(), {}, tuning.user_file())
    assert tuning.user_file().read_text() == text


def test_the_search_stops_at_its_budget():
    rounds = list(tuner().search(4, clock=count().__next__))
    assert [progress.tried for progress in rounds] == [1, 2, 3] and rounds[-1].untried > 0


def test_the_fastest_right_candidate_wins(monkeypatch):
    name, found = decision()
    wrong, fast = found.candidates[1:3]
    core = cores._CORES[wrong.core]
    configure = core.configure

    def drop_the_bias(draft, product, choice):
        broken = replace(product, epilogue=replace(product.epilogue, steps=()))
        return configure(draft, broken if choice == wrong else product, choice)

    def seconds(executable):
        return {wrong: 0.1, fast: 0.5}.get(executable.program.operators[0].choice, 1.0)

    monkeypatch.setattr(core, "configure", drop_the_bias)
    monkeypatch.setattr("pipeline.tools.tune.Executable.time", lambda self, *_: [seconds(self)])
    monkeypatch.setattr("pipeline.tools.tune.Executable.profile", lambda self, *_: [seconds(self)])
    *_, last = tuner().search(4, clock=count().__next__)
    assert (last.choices, last.seconds) == ({name: fast}, 0.5)
    assert len(last.refused) == 1 and "another result" in last.refused[0]


def test_an_interrupted_command_keeps_what_it_found(tmp_path, monkeypatch):
    name, found = decision()
    search = Tuner.search

    def interrupted(self, budget):
        yield replace(next(search(self, budget)), choices={name: found.candidates[1]})
        raise KeyboardInterrupt

    monkeypatch.setattr(Tuner, "search", interrupted)
    (tmp_path / "m.yaml").write_text(json.dumps(MODEL))
    result = CliRunner().invoke(main, ["tune", str(tmp_path / "m.yaml"), "--batch", "9"])
    assert result.exit_code == 130 and "candidates tried" in result.output
    assert choice_with(None) == found.candidates[1]
