"""What a correct file means."""

import numpy as np
import pytest

import pipeline
from pipeline.description.model import FUSIONS, Image, Options
from pipeline.description.reader import read_model
from pipeline.graph.build import build_graph
from pipeline.graph.reference import reference_outputs

HEAD = "format: 1\ninputs: {x: {shape: [batch, 4, 8, 8]}}\n"
WIDEN = "blocks: {Widen: {params: {by: 2}, layers: [conv: {name: c, out: $channels * $by, kernel: 1}]}}\n"


@pytest.fixture
def read(tmp_path):
    def read(text, head=HEAD, **arguments):
        (tmp_path / "model.yaml").write_text(head + text, "utf-8")
        return read_model(tmp_path / "model.yaml", **arguments)

    return read


def wiring(model):
    return {layer.path: layer.inputs for layer in model.layers}


def widths(model):
    return {layer.path: layer.shape[1] for layer in model.layers}


def test_layers_are_named_by_position_and_the_last_is_the_output(read):
    model = read("layers: [relu, tanh: {name: a.b}, flatten]", batch=3)
    assert wiring(model) == {"0": ("x",), "a.b": ("0",), "2": ("a.b",)}
    assert [(port.name, port.source, port.shape) for port in model.outputs] == [("output", "2", (3, 256))]


def test_from_reaches_into_blocks_and_a_block_stands_for_its_last_layer(read):
    model = read(
        "blocks: {Two: {layers: [relu: {name: a}, add: {from: [input, a]}]}}\n"
        "layers: [tanh, Two: {name: b}, concat: {from: [b, b.a, 0, input, x]}]"
    )
    assert wiring(model) == {"0": ("x",), "b.a": ("0",), "b.1": ("0", "b.a"), "2": ("b.1", "b.a", "0", "x", "x")}


def test_a_block_takes_its_inputs_in_order(read):
    model = read("blocks: {Less: {layers: [sub: {from: [input.1, input.0]}]}}\nlayers: [relu, Less: {from: [x, 0]}]")
    assert wiring(model)["1.0"] == ("0", "x")


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("{name: w}", {"w.c": 8}),
        ("{name: w, repeat: 1}", {"w.0.c": 8}),
        ("{name: w, repeat: 3, first: {by: 1}}", {"w.0.c": 4, "w.1.c": 8, "w.2.c": 16}),
        ("{name: w, repeat: 2, start: 4, by: 3}", {"w.4.c": 12, "w.5.c": 36}),
        ('{name: "w{}", repeat: 2, start: 1}', {"w1.c": 8, "w2.c": 16}),
        ("{name: w, repeat: 0}", {"w": 4}),
        ("{name: w, repeat: 2, if: 0}", {"w": 4}),
    ],
)
def test_repeats(read, use, expected):
    assert widths(read(f"{WIDEN}layers: [Widen: {use}]")) == expected


def test_a_layer_that_is_off_hands_on_its_first_input_and_claims_nothing(read):
    model = read("layers: [relu, conv: {name: off, from: x, out: 9, kernel: 1, if: false}, add: {from: [off, 0]}]")
    assert (model.layers[1].kind, model.layers[1].inputs, model.layers[1].shape) == ("identity", ("x",), (1, 4, 8, 8))
    assert model.tensors == {}


def test_a_branch_that_is_off_draws_no_warning():
    layers = [{"relu": {"name": "main"}}, {"tanh": {"from": "x", "if": False}}, {"add": {"from": ["main", 1], "if": 0}}]
    assert pipeline.validate({"format": 1, "inputs": {"x": {"shape": [1, 4]}}, "layers": layers}) == []


def test_a_block_sees_its_own_parameters_first_then_the_files(read):
    text = """
params: {a: 3, b: 5, c: $a * $b}
blocks: {Unit: {params: {a: 2}, layers: [conv: {out: $a * $b + $c, kernel: 1}]}}
layers: [Unit, Unit: {a: $a}]"""
    assert list(widths(read(text)).values()) == [25, 30]
    assert list(widths(read(text, params={"b": 1})).values()) == [5, 6]


@pytest.mark.parametrize(
    ("value", "kind"), [("tanh", "tanh"), ({"leaky_relu": {"slope": 0.5}}, "leaky_relu"), ("Widen", "conv")]
)
def test_a_parameter_chooses_the_kind(read, value, kind):
    assert read(WIDEN + "params: {act: relu}\nlayers: [$act]", params={"act": value}).layers[0].kind == kind


def test_defaults_yield_to_what_a_layer_states(read):
    model = read("defaults: {conv: {out: 2, kernel: 1, bias: false}}\nlayers: [conv, conv: {out: 3, bias: true}]")
    assert {name: spec.shape for name, spec in model.tensors.items()} == {
        "0.weight": (2, 4, 1, 1),
        "1.weight": (3, 2, 1, 1),
        "1.bias": (3,),
    }


def test_tensors_can_be_shared_and_renamed(read):
    model = read("""
blocks: {Unit: {layers: [scale: {name: s}, scale: {weights: {weight: gamma}}, scale: {weights: s}]}}
layers: [Unit: {name: a}, Unit: {name: b, weights: a}, Unit: {name: c, weights: stored.elsewhere}]""")
    shared = ["a.s.weight", "a.gamma", "a.s.weight"]
    moved = [name.replace("a.", "stored.elsewhere.", 1) for name in shared]
    assert [layer.tensors["weight"] for layer in model.layers] == shared + shared + moved


def test_options_come_from_the_file_the_caller_the_block_and_the_layer_in_that_order(read):
    model = read(
        """
options: {layout: nchw, dtype: bf16, fuse: {pad: false}}
blocks: {Unit: {layers: [relu, relu: {dtype: f32, fuse: {chains: true}}]}}
layers: [relu, Unit: {layout: nhwc, fuse: false}]""",
        options={"dtype": "f16", "portable": True},
    )
    assert [layer.options for layer in model.layers] == [
        Options("nchw", "f16", frozenset(FUSIONS) - {"pad"}, True),
        Options("nhwc", "f16", frozenset(), True),
        Options("nhwc", "f32", frozenset({"chains"}), True),
    ]


def test_the_callers_layout_does_not_reach_the_layers(read):
    head = "format: 1\ninputs: {x: {shape: [1, 1, 2, 2], layout: nhwc}}\n"
    model = read("layers: [flatten]\noutputs: {flat: 0, same: {from: x, layout: nhwc}}", head)
    x = np.array([[[[1, 3], [2, 4]]]])
    results = reference_outputs(build_graph(model), {}, {"x": x})
    assert results["flat"].tolist() == [[1, 2, 3, 4]]
    assert results["same"].tolist() == x.tolist()


def test_split_names_its_parts(read):
    model = read("layers: [split: {name: s, sizes: [1, 3]}, concat: {from: [s.1, s.0]}]")
    assert widths(model) == {"s.0": 1, "s.1": 3, "1": 4}


def test_any_layer_or_block_can_be_an_output(read):
    model = read(WIDEN + "layers: [Widen: {name: w}, relu]", outputs=["w", "w.c", "output"])
    assert [(port.name, port.source) for port in model.outputs] == [("w", "w.c"), ("w.c", "w.c"), ("output", "1")]


def test_image_settings(read):
    head = "format: 1\ninputs: {x: {shape: [1, 3, 8, 8], image: {resize: [9, 10], std: [1, 2, 4], order: bgr}}}\n"
    assert read("layers: [relu]", head).inputs[0].image == Image((9, 10), "bilinear", (0,), (1, 2, 4), "bgr")


def test_scalars_follow_yaml_1_2(read):
    model = read(
        "layers: [batch_norm: {name: on, eps: 1e-5}, conv: {name: 1.10, out: 010, kernel: 1},\n"
        "  relu: {name: 007, from: 1.10}, relu: {name: 2024-01-02, from: on}, relu: {name: 層.é}]"
    )
    assert wiring(model) == {
        "on": ("x",),
        "1.10": ("on",),
        "007": ("1.10",),
        "2024-01-02": ("on",),
        "層.é": ("2024-01-02",),
    }
    assert (model.layers[0].params["eps"], model.layers[1].params["out"]) == (1e-5, 10)


def test_an_alias_makes_an_independent_layer_and_a_merge_merges(read):
    model = read("""
layers:
  - &layer {conv: &settings {out: 2, kernel: 1, bias: false}}
  - *layer
  - conv: {out: 5, <<: [{kernel: 3}, *settings]}""")
    assert [spec.shape for spec in model.tensors.values()] == [(2, 4, 1, 1), (2, 2, 1, 1), (5, 2, 3, 3)]


def test_a_mapping_reads_as_a_file_does_and_its_problems_spell_out_the_keys():
    def model(kernel):
        return {"format": 1, "inputs": {"x": {"shape": (1, 4, 8, 8)}}, "layers": [{"max_pool": {"kernel": kernel}}]}

    assert read_model(model(np.int64(2))).outputs[0].shape == (1, 4, 4, 4)
    (problem,) = pipeline.validate(model(2.5))
    assert (problem.file, problem.rule) == ("model.layers[0].max_pool.kernel", "value")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"batch": 0}, "batch"),
        ({"params": {"widht": 1}}, "did you mean `width`"),
        ({"options": {"dtype": "half"}}, "did you mean `f16`"),
        ({"options": {"dtpye": "f16"}}, "did you mean `dtype`"),
        ({"outputs": ["ouptut"]}, "did you mean `output`"),
        ({"outputs": []}, "empty"),
    ],
)
def test_a_wrong_argument_is_the_callers_fault(read, arguments, words):
    with pytest.raises(pipeline.UsageError, match=words):
        read("params: {width: 4}\nlayers: [relu]", **arguments)


def test_an_error_in_a_block_shows_the_uses_that_led_to_it(read):
    with pytest.raises(pipeline.ModelError) as caught:
        read("""blocks:
  Inner: {params: {k: 1}, layers: [max_pool: {kernel: $k}]}
  Outer: {params: {k: 1}, layers: [Inner: {k: $k}]}
layers:
  - Outer
  - Outer: {k: 9}""")
    (problem,) = caught.value.problems
    assert [(each.position.line, each.position.column) for each in (problem, *problem.notes)] == [
        (4, 55),
        (5, 36),
        (8, 5),
    ]
