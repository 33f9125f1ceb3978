"""Layers → the sections of a description, and the tensors that it claims."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pipeline.description.scope import RESERVED
from pipeline.formats.onnx.building import channels_last, inverse, is_permuted
from pipeline.formats.onnx.draft import Layer, Outputs, in_order, readers, rewrite
from pipeline.formats.onnx.inputs import Dimensions
from pipeline.formats.onnx.spelling import specific_kind, stated_params
from pipeline.layers.kind import Array

TO_NHWC = channels_last(4)
LONGEST_NAME = 120
MADE_UP = re.compile(r"onnx::.*|(val|permute|view|unsqueeze|t)(_\d+)*|[\d\W]*|.*_output_\d+")  # by exporters
ROLE = re.compile(r"[._/](weights?|bias|kernel|gamma|beta|[wbs])(_0|:0)?$")


def describe(inputs: Mapping[str, Dimensions], outputs: Outputs) -> tuple[dict[str, Any], dict[str, Array]]:
    outputs, nhwc_inputs = _take_in_transposes(rewrite(outputs, specific_kind))
    nhwc_outputs = {name for name, y in outputs.items() if is_permuted(y, TO_NHWC)}
    outputs = {name: y.source if name in nhwc_outputs else y for name, y in outputs.items()}
    # A description needs a layer, even if the model hands its inputs back.
    outputs = {name: Layer("identity", y.shape, (y,)) if y.kind == "input" else y for name, y in outputs.items()}

    stack = _Stack(inputs, outputs)
    sections = {
        "inputs": {
            name: {"shape": list(shape or [1])} | ({"layout": "nhwc"} if name in nhwc_inputs else {})
            for name, shape in inputs.items()
        },
        "layers": stack.entries,
        "outputs": {
            name: {"from": stack.names[y], "layout": "nhwc"} if name in nhwc_outputs else stack.names[y]
            for name, y in outputs.items()
        },
    }
    return sections, stack.tensors


def _take_in_transposes(outputs: Outputs) -> tuple[Outputs, set[str]]:
    """An input that is only ever transposed to channels-first has the layout `nhwc`."""
    images = {
        x
        for x, reading in readers(outputs).items()
        if x.kind == "input" and all(is_permuted(each, inverse(TO_NHWC)) for each in reading)
    }

    def rule(y: Layer, shared: set[Layer]) -> Layer | None:
        return Layer("input", y.shape, name=y.source.name) if images.intersection(y.inputs) else None

    return rewrite(outputs, rule), {x.name for x in images}


class _Stack:
    """The `layers` section. A layer is named only if it has tensors, or if more than the next layer reads it."""

    def __init__(self, inputs: Iterable[str], outputs: Outputs) -> None:
        self.entries: list[Any] = []
        self.tensors: dict[str, Array] = {}
        order, reading = in_order(outputs.values()), readers(outputs)
        self.names = {x: x.name for x in order if x.kind == "input"}
        self._taken, self._counts = {*RESERVED, *inputs}, Counter[str]()
        self._owners: dict[str, str] = {}  # where a layer's tensors are in memory → the first layer that has them
        layers = [y for y in order if y.kind != "input"]
        output_names = {y: name for name, y in outputs.items()}
        previous = next((x for x in self.names if x.name == next(iter(inputs))), None)
        for position, (y, following) in enumerate(zip(layers, [*layers[1:], None], strict=True)):
            if y.tensors or y in output_names or reading[y] != [following] or str(position) in self._taken:
                self.names[y] = self._new_name(y.kind, ROLE.sub("", y.name) if y.tensors else output_names.get(y, ""))
            self._append(y, previous)
            previous = y

    def _new_name(self, kind: str, wanted: str) -> str:
        name = "" if MADE_UP.fullmatch(wanted) else re.sub(r"[^\w.]+", "_", wanted).strip("_.")[:LONGEST_NAME]
        stem = f"{name}_" if name else f"{kind}_"
        while not name or name.isdigit() or name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}{self._counts[stem]}"
        self._taken.add(name)
        return name

    def _append(self, y: Layer, previous: Layer | None) -> None:
        arguments: dict[str, Any] = {"name": self.names[y]} if y in self.names else {}
        sources = ["previous" if x is previous else self.names[x] for x in y.inputs]
        if sources not in ([], ["previous"]):
            arguments["from"] = sources if len(sources) > 1 else sources[0]
        arguments |= stated_params(y)
        if y.tensors:
            places = repr({role: array.__array_interface__ for role, array in y.tensors.items()})
            owner = self._owners.setdefault(places, self.names[y])
            if owner == self.names[y]:
                self.tensors |= {
                    f"{owner}.{role}": np.ascontiguousarray(array, np.float32) for role, array in y.tensors.items()
                }
            else:
                arguments["weights"] = owner
        self.entries.append({y.kind: arguments} if arguments else y.kind)
