"""Takes the rows from a sweep's reports, and writes the pages in reports/findings/ from them, the labels and the bugs.

python -m benchmarks.field.publish [FOLDER OF A SWEEP]
"""

import json
from collections import Counter
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import jinja2
import typer

from benchmarks.field import records
from benchmarks.field.projects import PROJECTS, PUBLISHED
from fxlab.findings.formats import Report, read_as

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    trim_blocks=True,
    keep_trailing_newline=True,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.filters["cell"] = lambda text: " ".join(text.split()).replace("|", "\\|").replace("<", "&lt;")


def take_rows(folder):
    for name, project in PROJECTS.items():
        if (path := folder / name / "report.json").exists():
            release = f"{project.distribution} {version(project.distribution)}"
            sweep = records.sweep_of(read_as(Report, path), release, (folder / f"{name}-tests").is_dir())
            (PUBLISHED / name).mkdir(exist_ok=True)
            (PUBLISHED / name / "sweep.json").write_text(json.dumps(sweep, indent=1) + "\n", encoding="utf-8")


def counts_of(rows, labels, bugs):
    built = [row for row in rows if not row["unavailable"]]
    counts = Counter(passes=len(rows), built=len(built), bugs=len(bugs), silent=sum(bug.is_silent for bug in bugs))
    for row in built:
        counts.update(fired=row["fired"], reached=row["lines"][0], lines=row["lines"][1], apart=row["listed_apart"])
        counts.update(labels.get(found["id"], {}).get("class", records.UNREAD) for found in row["findings"])
        counts["findings"] += len(row["findings"])
    return counts


def pages():
    """By path."""
    written, projects = {}, []
    for name, project in PROJECTS.items():
        if sweep := records.read(name, "sweep.json"):
            labels, commands = records.labels_of(name), records.found_by_other_runs(name)
            bugs, others = [], {}
            for bug in records.bugs_of(name):
                command = commands.get(bug.script.name)
                (others.setdefault(command, []) if command else bugs).append(bug)
            counts = counts_of(sweep["passes"], labels, bugs) + Counter(others=len(commands))
            about = {"name": name, "title": project.title, "counts": counts}
            page = _TEMPLATES.get_template("project.md.jinja")
            written[PUBLISHED / name / "README.md"] = page.render(
                **about, sweep=sweep, labels=labels, bugs=bugs, others=others
            )
            projects.append(about | {"version": sweep["version"], "budget": sweep["budget"]})
    total = sum((project["counts"] for project in projects), Counter())
    missing = [project.title for name, project in PROJECTS.items() if not records.read(name, "sweep.json")]
    seconds = round(sum(project["budget"] for project in projects) / max(total["built"], 1))
    template = _TEMPLATES.get_template("field.md.jinja")
    summary = template.render(projects=projects, total=total, missing=missing, seconds=seconds)
    return written | {PUBLISHED / "field.md": summary}


def main(folder: Annotated[Path | None, typer.Argument(help="Without one, the published rows stay.")] = None):
    if folder:
        take_rows(folder)
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    typer.run(main)
