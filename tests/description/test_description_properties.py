"""Whatever is written, the outcome is a model or a located problem."""

import copy
import math
import random
import re
from contextlib import suppress
from fractions import Fraction

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.description.diagnostics import ERRORS, WARNINGS
from pipeline.description.expressions import BadExpression, compute
from pipeline.description.locating import shipped_models
from pipeline.description.reader import examine
from pipeline.description.reports import FORMATS
from pipeline.description.schema import ARGUMENTS, REPEAT_KEYS, SCHEMA
from pipeline.graph.build import build_graph
from pipeline.layers import KINDS
from pipeline.resources import MODELS

ROUNDS = 500
TEXTS = [(MODELS / f"{name}.yaml").read_text("utf-8") for name in shipped_models()]
KEYS = sorted(
    {key for section in (SCHEMA, *ARGUMENTS.values()) for key in section["properties"]}
    | {*KINDS, *REPEAT_KEYS, "", "labels", "image", "Up", "$activation", "{}"}
)
VALUES = [
    *(None, True, False, 0, 1, 2, 3, -1, 0.5, 2.0, 1e308, 2**63, 10**40, math.nan, math.inf),
    *("", "$", "$channels", "$width", "$out", "$size / 3", "1 / 0", "{}", "a{}", "{0}", "\0", "層", "x" * 2000),
    *("batch", "same", "input", "input.1", "previous", "bn1", "image", "nhwc", "winograd", "relu", "Up", "Basic"),
    *([], [1], [2, 2], [0, -1], [1, 1, 1, 1], [[0, 1]], ["input", "previous"], [None], ["relu"], ["batch", -1]),
    *({}, {"relu": None}, {"from": "input"}, {"weight": "w"}, {"split": {"sizes": [1, 2]}}, {"layers": ["relu"]}),
]
SCRAPS = [*"{}[]:,-#&*!|>'\"%@`$?\t\n \\\x00\xa0\u2028", "&a ", "*a", "<<: ", "---\n", "!!int ", "? ", ": ", "\n  - "]


def assert_model_or_located_problems(path, text):
    path.write_bytes(text.encode())
    model, problems = examine(path)
    assert (model is None) == any(problem.rule in ERRORS for problem in problems)
    for problem in problems:
        assert problem.rule in ERRORS | WARNINGS
        assert problem.file == str(path)
        assert 1 <= problem.line <= len(text.splitlines()) + 2
        assert problem.column >= 1
        assert not re.search("is not (valid under|of type)|Additional properties", str(problem))
    for render in FORMATS.values():
        render(problems).encode()
    if model:
        assert all(min(layer.shape) >= 1 for layer in model.layers)
        assert len(build_graph(model).outputs) == len(model.outputs)
    return model is not None


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def mutate_data(chance, text):
    document = yaml.load(text, yaml.CSafeLoader)
    for _ in range(chance.randint(1, 3)):
        every = list(places(document))
        (holder, key), (donor, donated) = chance.choice(every), chance.choice(every)
        value = copy.deepcopy(chance.choice([*VALUES, *[donor[donated]] * 20]))
        action = chance.choice(["replace", "remove", "rename", "add"])
        if action == "replace":
            holder[key] = value
        elif action == "remove":
            del holder[key]
        elif isinstance(holder, list):
            holder.insert(key, value)
        else:
            holder[chance.choice(KEYS)] = holder.pop(key) if action == "rename" else value
    return yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False)


def mutate_text(chance, text):
    for _ in range(chance.randint(1, 2)):
        start, other = chance.randrange(len(text)), chance.randrange(len(text))
        scrap = chance.choice(["", chance.choice(SCRAPS), text[other : other + chance.randint(1, 30)]])
        text = text[:start] + scrap + text[start + chance.choice([0, 1, 1, 10]) :]
    return text


def draw_layers(chance, _):
    """Every kind, with values that the schema allows but that need not suit the input."""
    values = [
        0,
        1,
        2,
        3,
        -1,
        2**63,
        0.5,
        1e308,
        True,
        "same",
        [1],
        [2, 2],
        [0, -1],
        [1, 0, 2],
        [1, 1, 1, 1],
        [[0, 1]] * 2,
    ]
    kind = KINDS[chance.choice(sorted(KINDS))]
    stated = {each.name: chance.choice(values) for each in kind.parameters if each.required or chance.random() < 0.2}
    stated["from"] = chance.choices("xy", k=max(1, kind.arity[0]))
    inputs = {name: {"shape": chance.choices([1, 2, 4], k=chance.randint(1, 5))} for name in "xy"}
    return yaml.safe_dump({"format": 1, "inputs": inputs, "layers": [{kind.name: stated}]})


@pytest.mark.parametrize("mutate", [mutate_data, mutate_text, draw_layers])
def test_mutated_files(mutate, tmp_path):
    outcomes = set()
    for chance in map(random.Random, range(ROUNDS)):
        outcomes.add(assert_model_or_located_problems(tmp_path / "m.yaml", mutate(chance, chance.choice(TEXTS))))
    assert outcomes == {True, False}


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([*"()+-*/. e$0179²٣", "//", "$a", "$word", "1e308", "1e-320"])).map("".join) | st.text()
)
def test_any_text_is_a_finite_number_or_a_bad_expression(text):
    with suppress(BadExpression):
        assert math.isfinite(compute(text, lambda name: 7 if name == "a" else name))


OPERANDS = st.sampled_from(["0", "1", "2", "17", "0.1", "2.5", "1e2", "$a"])
ARITHMETIC = st.recursive(
    OPERANDS,
    lambda inner: (
        st.builds("{} {} {}".format, inner, st.sampled_from(["+", "-", "*", "/", "//"]), inner)
        | inner.map("({})".format)
        | inner.map("-{}".format)
    ),
    max_leaves=8,
)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(ARITHMETIC)
def test_arithmetic_agrees_with_pythons_on_fractions(text):
    try:
        expected = eval(re.sub(r"[\d.e]+", r"exact('\g<0>')", text.replace("$a", "7")), {"exact": Fraction})
    except ZeroDivisionError:
        with pytest.raises(BadExpression, match="zero"):
            compute(text, {"a": 7}.get)
    else:
        assert compute(text, {"a": 7}.get) == float(expected)
