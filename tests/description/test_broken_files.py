"""Every mistake gets its rule and its cause on its own line, and no echo on another."""

import re
from pathlib import Path

import pytest

import pipeline
from pipeline.description.diagnostics import ERRORS, WARNINGS

HEAD = "format: 1\ninputs: {x: {shape: [batch, 4, 8, 8]}}\n"
_, *PARTS = re.split(r"(?m)^=== (.*)\n", Path(__file__).with_name("broken_files.txt").read_text("utf-8"))
CASES = {
    name: text.replace("HEAD\n", HEAD).replace("<TAB>", "\t").replace("<CONFLICT>", "<" * 7)
    for name, text in zip(PARTS[::2], PARTS[1::2], strict=True)
}
MARK = re.compile(r" *#! ([a-z-]+): (.*)")


@pytest.mark.parametrize("name", CASES)
def test_broken_file(name, tmp_path):
    path = tmp_path / "model.yaml"
    path.write_text(MARK.sub("", CASES[name]), "utf-8")
    lines = enumerate(CASES[name].split("\n"), 1)
    expected = [(number, *mark.groups()) for number, line in lines if (mark := MARK.search(line))]
    problems = pipeline.validate(path)
    assert expected
    assert [(each.line, each.rule) for each in problems] == [each[:2] for each in expected], "\n".join(
        map(str, problems)
    )
    for problem, (*_, words) in zip(problems, expected, strict=True):
        assert words in problem.message


def test_the_cases_cover_every_rule_that_needs_no_other_file():
    covered = {rule for text in CASES.values() for rule, _ in MARK.findall(text)}
    assert {*ERRORS, *WARNINGS} - covered == {"file", "encoding", "weights", "missing-tensor", "unclaimed-tensor"}
