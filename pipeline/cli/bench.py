"""`pipeline bench`."""

import json
from typing import Any

import click

from pipeline.cli.options import json_option, load_options
from pipeline.cli.tables import print_table
from pipeline.description.diagnostics import printable


@click.command("bench")
@click.argument("model")
@click.option("--repeats", type=click.IntRange(min=1), default=20, metavar="N", help="Calls to time. Default: 20.")
@json_option
@load_options
def command(model: str, repeats: int, as_json: bool, settings: dict[str, Any]) -> None:
    """Time a model on random input, whole and for each operator."""
    from pipeline.api.net import load
    from pipeline.tools.bench import bench

    with load(model, **settings) as net:
        report = bench(net, repeats)
    if as_json:
        click.echo(json.dumps(report))
        return
    click.echo(printable(f"{report['model']} on {report['device']}, batch {report['batch']}") + "\n")
    headings = [">#", "operator", "method", "shape", ">ms", ">share", ">GFLOP/s", ">GB/s", "layers"]
    print_table(headings, map(_row, report["operators"]))
    median, least, most, device = (1000 * report[f"{name}_seconds"] for name in ("median", "least", "most", "device"))
    click.echo(f"\nall operators: {device:.3f} ms on the device")
    click.echo(f"a whole call: {median:.3f} ms, the median of {repeats} from {least:.3f} to {most:.3f}")
    click.echo(f"{report['rows_per_second']:,.1f} rows/s, {report['gflops']:,.1f} GFLOP/s")


def _row(operator: dict[str, Any]) -> list[object]:
    return [
        operator["index"],
        operator["kind"],
        operator["method"],
        "×".join(map(str, operator["shape"])),
        f"{1000 * operator['seconds']:.3f}",
        f"{operator['share']:.1%}",
        f"{operator['gflops']:,.1f}",
        f"{operator['gbytes_per_second']:,.1f}",
        " ".join(operator["layers"]),
    ]
