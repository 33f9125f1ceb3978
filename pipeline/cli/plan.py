"""`pipeline plan`."""

import json
from pathlib import Path
from typing import Any

import click

from pipeline.cli.options import blueprint_for, json_option, load_options
from pipeline.cli.tables import print_table
from pipeline.description.diagnostics import printable
from pipeline.files import output_file
from pipeline.tools.units import in_flops


@click.command("plan")
@click.argument("model")
@json_option
@click.option("--html", type=click.Path(dir_okay=False, path_type=Path), help="Write a page that draws the plan.")
@load_options
def command(model: str, as_json: bool, html: Path | None, settings: dict[str, Any]) -> None:
    """Show the operators, what each fused, and the memory."""
    described = blueprint_for(model, settings).model(settings.get("batch", 1))

    from pipeline.runtime.devices import select_device
    from pipeline.tools.plan import as_page, make_plan, totals

    plan = make_plan(described, select_device(settings.get("device")), settings.get("tuning"))
    if html:
        with output_file(html) as file:
            file.write(as_page(plan).encode(errors="backslashreplace"))
    if as_json:
        click.echo(json.dumps(plan))
        return
    click.echo(printable(f"{plan['model']} on {plan['device']}") + "\n")
    headings = [">#", "operator", "method", "shape", "layout", "type", ">offset", ">work", "layers"]
    print_table(headings, map(_row, plan["operators"]))
    if unfused := [operator for operator in plan["operators"] if operator["unfused"]]:
        click.echo()
        print_table([">#", "layers", "not fused"], ((o["index"], " ".join(o["layers"]), o["unfused"]) for o in unfused))
    click.echo("\n".join(["", *totals(plan)]))


def _row(operator: dict[str, Any]) -> list[object]:
    from pipeline.tools.plan import place_of

    return [
        operator["index"],
        operator["kind"],
        operator["method"],
        "×".join(map(str, operator["shape"])),
        operator["layout"],
        operator["dtype"],
        place_of(operator),
        in_flops(operator["flops"]) if operator["flops"] else "",
        " ".join(operator["layers"]),
    ]
