"""`pipeline validate`"""

import gc
import os
import sys
from collections import Counter
from collections.abc import Sequence
from glob import glob
from typing import Any

import click

from pipeline.cli.options import set_option
from pipeline.description.diagnostics import Problem
from pipeline.description.locating import shipped_models
from pipeline.description.reports import FORMATS
from pipeline.validation import SUFFIXES, validate, yaml_files

OWN_WEIGHTS = ""  # `--weights` with no value
COLOURS = {"error": "red", "warning": "yellow"}


@click.command("validate")
@click.argument("paths", nargs=-1, metavar="PATH…")
@click.option(
    "--weights",
    is_flag=False,
    flag_value=OWN_WEIGHTS,
    metavar="[SOURCE]",
    help="Check tensor names and shapes too: those that the file names, or those in SOURCE.",
)
@click.option("--format", "form", type=click.Choice(["text", *FORMATS]), default="text", help="How problems are shown.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--batch", type=click.IntRange(min=1), default=1, metavar="N", help="The batch size to check shapes for.")
@set_option
def command(paths: tuple[str, ...], weights: str | None, form: str, strict: bool, **settings: Any) -> None:
    """Check model files, or the YAML files under folders.

    Needs no OpenCL, and no network unless --weights has to download.
    """
    if weights and (_is_model(weights) or (not paths and os.path.isdir(weights))):
        paths, weights = (weights, *paths), OWN_WEIGHTS
    if not paths:
        raise click.UsageError("name at least one model file or folder")
    gc.set_threshold(100_000)  # nearly all that a check allocates stays alive until it ends
    # An empty folder stays in the list, to be reported.
    files = dict.fromkeys(file for path in paths for file in yaml_files(path) or [path])
    problems = [each for file in files for each in validate(file, weights=weights or weights is not None, **settings)]

    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if report := _as_text(problems, len(files)) if form == "text" else FORMATS[form](problems):
        click.echo(report)
    if any(strict or problem.severity == "error" for problem in problems):
        sys.exit(1)


def _is_model(value: str) -> bool:
    """In `--weights a.yaml b.yaml`, what follows the flag is the first path and not the flag's value."""
    if os.path.isdir(value):
        return not any(glob(pattern, root_dir=value) for pattern in ("*.npy", "model.safetensors*"))
    return value.lower().endswith(SUFFIXES) or value in shipped_models()


def _as_text(problems: Sequence[Problem], files: int) -> str:
    paragraphs = []
    for problem in problems:
        label = f"{problem.severity}[{problem.rule}]"
        paragraphs.append(str(problem).replace(label, click.style(label, COLOURS[problem.severity], bold=True), 1))
    counts = Counter(problem.severity for problem in problems)
    found = " and ".join(_counted(counts[severity], severity) for severity in COLOURS if counts[severity])
    return "\n\n".join([*paragraphs, f"{found or 'No problems'} in {_counted(files, 'file')}."])


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
