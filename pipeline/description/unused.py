"""Warnings about the parts of a correct model that do nothing."""

from collections.abc import Mapping, Sequence

from pipeline.description.building import Stack
from pipeline.description.diagnostics import Problem, Report, quote
from pipeline.description.model import Output, Position
from pipeline.description.outline import Outline


def warn_of_dead_ends(stack: Stack, inputs: Mapping[str, Position], outputs: Sequence[Output], report: Report) -> None:
    """Only the last layer of a branch that leads nowhere is named: those before it would be echoes."""
    read = {port.source for port in outputs}
    for layer in reversed(stack.layers):
        if layer.path in read or layer.path not in stack.switched_off:
            read.update(layer.inputs)
    read |= {stack.parts[path] for path in read & stack.parts.keys()}
    for layer in stack.layers:
        if stack.parts.get(layer.path, layer.path) not in read and layer.path not in stack.switched_off:
            message = "no output needs this layer, so it never runs; name it in a `from` or in `outputs`"
            report.add(Problem("unused-layer", message, layer.position), layer.uses)
    for name, at in inputs.items():
        if name not in read:
            report.add(Problem("unused-input", f"nothing reads the input {quote(name)}", at))


def warn_of_unused_blocks(outline: Outline, chosen: set[str], report: Report) -> None:
    used = chosen | {step.kind for step in outline.all_steps()}
    for name, block in outline.blocks.items():
        if name not in used:
            report.add(
                Problem("unused-block", f"{quote(name)} is never used, so it is not fully checked", block.position)
            )
