"""`pipeline compare`."""

import json
import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from pipeline.cli.options import blueprint_for, json_option, load_options
from pipeline.cli.tables import print_table
from pipeline.description.diagnostics import printable
from pipeline.errors import InputError, ModelError

if TYPE_CHECKING:
    from pipeline.tools.compare import Finding


@click.command("compare")
@click.argument("model")
@click.argument("source", required=False, metavar="[INPUT]")
@click.option("--expect", metavar="FILE.npz", help="Compare with these tensors, saved by layer path.")
@click.option("--tolerance", type=click.FloatRange(min=0), help="The largest error that passes. Default: by type.")
@json_option
@load_options
def command(
    model: str, source: str | None, expect: str | None, tolerance: float | None, as_json: bool, settings: dict[str, Any]
) -> None:
    """Find the first operator that drifts or overflows.

    Each is held against a float64 reference, or against the tensors of --expect. INPUT is a photo, .npy or .npz;
    without it, the input is that in the --expect file, or else random.
    """
    from pipeline.api.inputs import count_rows, require_names
    from pipeline.api.net import Pipeline
    from pipeline.tools import compare
    from pipeline.tools.bench import random_inputs

    # A layer that is fused away has no output to hold against the one that was saved.
    blueprint = blueprint_for(model, settings | ({"fuse": False} if expect else {}))
    described = blueprint.model(settings.get("batch", 1))
    saved = compare.read_arrays(expect) if expect else None
    if source:
        given = compare.read_inputs(source, described)
    elif saved is not None:
        given = {port.name: saved[port.name] for port in described.inputs if port.name in saved}
        if len(given) < len(described.inputs):
            names = ", ".join(port.name for port in described.inputs)
            raise InputError(f"{expect} does not hold the input: save it there as {names}, or pass it as INPUT")
    else:
        given = random_inputs(described)
    require_names(described.inputs, given)
    inputs = compare.as_floats(described, given)
    expected, unknown = (None, []) if saved is None else compare.by_value(described, saved)
    if unknown:
        click.echo(printable(f"warning: the model has no layer named {', '.join(unknown)}"), err=True)
    rows = count_rows(described.inputs, inputs)
    if rows == 0:
        raise InputError("the input has no rows")
    with Pipeline(blueprint, settings.get("device"), rows or 1, settings.get("tuning")) as net:
        findings = compare.compare(net, inputs, expected, tolerance)
    if expected is not None and (unseen := expected.keys() - {finding.value for finding in findings}):
        click.echo(printable(f"warning: no operator ends in {', '.join(sorted(unseen))}: not compared"), err=True)
    if expect and not findings:
        raise InputError(f"{expect} holds no tensor under the path of a layer that the model runs")
    first = next((finding for finding in findings if finding.fault), None)
    if as_json:
        click.echo(json.dumps({"first": first and _record(first), "operators": list(map(_record, findings))}))
    else:
        print_table([">#", "operator", "type", ">peak", ">error", "", "layers"], map(_row, findings))
        click.echo("\n" + printable(_verdict(findings, first)))
    if first:
        click.get_current_context().exit(ModelError.exit_status)


def _record(finding: "Finding") -> dict[str, Any]:
    return asdict(finding) | {"error": finding.error if math.isfinite(finding.error) else None}


def _row(finding: "Finding") -> list[object]:
    figures = f"{finding.peak:.3g}", f"{finding.error:.1e}"
    verdict = "fails" if finding.fault else ""
    return [finding.index, finding.kind, finding.dtype, *figures, verdict, " ".join(finding.layers)]


def _verdict(findings: list["Finding"], first: "Finding | None") -> str:
    if first is None:
        return f"All {len(findings)} agree: the largest error is {max((f.error for f in findings), default=0):.1e}."
    name = ", ".join(first.layers) or f"the conversion of {first.value}"
    advice = " Give it, and the layers that read it, `dtype: f32`." * (
        first.dtype != "f32" and not math.isnan(first.error)
    )
    return f"The first to fail is operator {first.index} ({name}), which {first.fault}.{advice}"
