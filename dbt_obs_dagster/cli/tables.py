"""Prints tables. Users' text is never read as markup."""

import sys
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from rich import box
from rich.columns import Columns
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dbt_obs_dagster.domain.text import printable


def print_table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Prints a table, or a block for each row if the terminal is too narrow for whole words."""
    # In a pipe nothing is wrapped, so that each row can be searched as one line.
    console = Console(width=None if sys.stdout.isatty() else 100_000)
    headings = [Text(printable(column)) for column in columns]
    cells = [
        [Text("NULL", "dim") if cell is None else Text(printable(str(cell))) for cell in row]
        for row in rows
    ]
    sizes = [
        [console.measure(text) for text in column] for column in zip(headings, *cells, strict=True)
    ]
    least = [max(size.minimum for size in column) for column in sizes]
    widths = [max(size.maximum for size in column) for column in sizes]
    room = console.width - 2 * (len(columns) - 1)
    if sum(least) > room and rows:
        for row in cells:
            pairs = zip(headings, row, strict=True)
            facts = [Text.assemble(name, ": ", cell, overflow="fold") for name, cell in pairs]
            console.print(Columns(facts, padding=(0, 2)))
            console.line(row is not cells[-1])
        return
    # Narrow the column with the most room to spare, but never below its longest word.
    for _ in range(sum(widths) - max(room, sum(least))):
        widths[max(range(len(widths)), key=lambda i: widths[i] - least[i])] -= 1

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for index, heading in enumerate(headings):
        numeric = any(type(row[index]) in (int, float, Decimal) for row in rows)
        table.add_column(
            heading, width=widths[index], overflow="fold", justify="right" if numeric else "left"
        )
    for row in cells:
        table.add_row(*row)
    console.print(table)
