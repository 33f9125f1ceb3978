"""The steps of an import: read the file, translate its nodes, simplify the layers, free the batch, and describe."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pipeline.formats.onnx.batch import FixedBatch, for_any_batch
from pipeline.formats.onnx.describing import describe
from pipeline.formats.onnx.inputs import BATCH, read_inputs
from pipeline.formats.onnx.refusal import Unsupported
from pipeline.formats.onnx.rewrites import simplify
from pipeline.formats.onnx.source import Source
from pipeline.formats.onnx.translation import Translation
from pipeline.layers.kind import Array


def convert_file(path: Path, shapes: Mapping[str, Sequence[int | str]]) -> tuple[dict[str, Any], dict[str, Array]]:
    source = Source(path)
    ports, problems = read_inputs(source, shapes)
    one_row = Translation(source, ports, batch=1)
    if problems := problems + one_row.problems:
        raise Unsupported(path, problems)

    heading: dict[str, Any] = {"format": 1, "name": path.stem.replace("$", "_")}
    inputs, outputs = {port.name: port.dimensions for port in ports}, None
    if any(BATCH in shape for shape in inputs.values()):
        try:
            outputs = for_any_batch(source, ports, one_row)
        except FixedBatch as reason:
            heading["description"] = f"The batch is fixed at 1, because {reason}"
            inputs = {each.name: each.shape for each in one_row.inputs}
    sections, tensors = describe(inputs, outputs or simplify(one_row.outputs))
    return heading | sections, tensors
