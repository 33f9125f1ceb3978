"""`pipeline import`."""

import os
from pathlib import Path

import click

from pipeline.description.reader import read_model
from pipeline.errors import UsageError
from pipeline.formats.onnx import convert
from pipeline.formats.onnx.saving import save, weights_path


def _shapes(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, list[int | str]]:
    shapes: dict[str, list[int | str]] = {}
    for pair in pairs:
        name, _, sizes = pair.rpartition("=")
        if not name:
            raise click.BadParameter(f"{pair!r} is not of the form NAME=1,3,640,640")
        if name in shapes:
            raise click.BadParameter(f"{name!r} is given twice")
        shapes[name] = [int(size) if size.isdecimal() else size for size in map(str.strip, sizes.split(","))]
    return shapes


@click.command("import")
@click.argument("model", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, dir_okay=False),
    help="The description to write. Default: MODEL, ending in .yaml.",
)
@click.option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="NAME=1,3,640,640",
    callback=_shapes,
    help="Fix the free dimensions of an input.",
)
@click.option("--force", is_flag=True, help="Overwrite files that exist.")
def command(model: Path, output: Path | None, shapes: dict[str, list[int | str]], force: bool) -> None:
    """Turn an ONNX model into a description.

    The weights go beside it, in a .safetensors file of the same name.
    """
    output = output or model.parent / f"{model.stem}.yaml"
    if output.suffix.lower() not in (".yaml", ".yml"):
        raise UsageError(f"the output must end in .yaml or .yml, but is {output}")
    if not force and (existing := [str(path) for path in (output, weights_path(output)) if os.path.lexists(path)]):
        raise UsageError(f"{' and '.join(existing)} would be overwritten; pass --force to allow that")
    description, tensors = convert(model, shapes)
    read_model(description)  # a model past a limit of descriptions is refused before anything is written
    save(description, tensors, output)
    weights = f" and {weights_path(output)}" if tensors else ""
    click.echo(f"wrote {output}{weights}: {len(description['layers'])} layers, {len(tensors)} tensors")
    if "description" in description:
        click.echo(f"note: {description['description']}", err=True)
