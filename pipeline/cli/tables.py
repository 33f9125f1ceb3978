"""Tables for a person to read."""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence

import click

from pipeline.description.diagnostics import printable

GAP = "  "
NARROWEST = 24  # characters; with less room, the last column goes under the others


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A heading that starts with `>` is aligned right. On a terminal the last column wraps; elsewhere nothing does."""
    table = [[heading.lstrip(">") for heading in headings], *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    forms = [f"{'>' if heading[:1] == '>' else '<'}{width}" for heading, width in zip(headings, widths, strict=True)]
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    for row in table:
        *first, last = map(format, row, forms)
        start = "".join(cell + GAP for cell in first)
        if len(start) + widths[-1] <= room or not row[-1]:
            click.echo((start + last).rstrip())
        elif len(start) + NARROWEST <= room:
            click.echo(textwrap.fill(row[-1], room, initial_indent=start, subsequent_indent=" " * len(start)))
        else:
            indent = " " * widths[0] + GAP * 2
            click.echo(
                f"{start.rstrip()}\n{textwrap.fill(row[-1], room, initial_indent=indent, subsequent_indent=indent)}"
            )
