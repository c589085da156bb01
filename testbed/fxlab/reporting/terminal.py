"""The table that ends a check."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fxlab.engine.results import Result
from fxlab.reporting.text import COLUMNS, notes, printable, verdict

_STYLES = {"ok": "green", "FAILED": "bold red", "inconclusive": "yellow", "skipped": "dim"}


def show(console: Console, results: Sequence[Result], known: Mapping[str, Any]) -> None:
    table = Table("Subject", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.columns[0].no_wrap = True
    for heading in COLUMNS:
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("Verdict", no_wrap=True)
    for result in results:
        counts = (str(count(result)) for count in COLUMNS.values())
        table.add_row(Text(printable(result.subject)), *counts, Text(verdict(result), _STYLES[verdict(result)]))
    console.print(table, width=max(console.width, 100), crop=False)
    unjudged = [f"  {result.subject}: {note}" for result in results for note in notes(result, 2)]
    found = [
        f"  {name}{'' if entry['in_contract'] else ' (outside the contract)'}: {entry['cause']}"
        for name, entry in known.items()
    ]
    new = [f"  {f.subject}: {f.kind}: {f.message}\n    {f.path}" for result in results for f in result.findings]
    for title, lines in (("Not judged", unjudged), ("Known findings", found), ("New findings", new)):
        if lines:
            console.print(Text(title, "bold"))
            console.print(Text(printable("\n".join(lines)) + "\n"), soft_wrap=True)
