"""Tables for a person to read."""

from collections.abc import Iterable, Sequence

from pipeline.description.diagnostics import printable

WRAPPED = ("layers", "not fused", "method")  # the columns that give way on a narrow terminal


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A heading that starts with `>` is aligned right. In a pipe or a file, a row is always one line."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console, table = Console(), Table(box=None, pad_edge=False)
    for heading in headings:
        right = heading.startswith(">")
        table.add_column(
            heading.lstrip(">"), justify="right" if right else "left", overflow="fold", no_wrap=heading not in WRAPPED
        )
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    if console.is_terminal:
        console.print(table)
        return
    console.size = (1 << 16, 25)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))
