"""The rows of a long benchmark, saved as they come, so that it can be stopped and started again."""

import json
from pathlib import Path
from typing import Annotated

import typer

from fxlab.findings.writing import versions

FORMAT_VERSION = 1
Out = Annotated[Path | None, typer.Option(help="Rows that are there already are kept, and not run again.")]


class Rows(list):
    def __init__(self, out, key, **settings):
        """They are stored under `key`, beside the settings of the run."""
        self.out, self.key, self.settings = out, key, settings
        if out and out.exists():
            earlier = json.loads(out.read_text())
            for name, value in settings.items():
                if earlier.get(name) != value:
                    raise typer.BadParameter(f"{out} has {name} {earlier.get(name)}, not {value}", param_hint="--out")
            self.extend(earlier[key])

    def has(self, **fields):
        return any(fields.items() <= row.items() for row in self)

    def add(self, row):
        self.append(row)
        if self.out:
            run = {"format_version": FORMAT_VERSION, **self.settings, "versions": versions(), self.key: self}
            self.out.write_text(json.dumps(run, indent=1) + "\n")
