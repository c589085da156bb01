"""What is published of a project: the rows of its sweep, a label for each finding, and a script for each bug."""

import ast
import json
import re
from dataclasses import dataclass
from pathlib import Path

from benchmarks.field.projects import PUBLISHED

FORMAT_VERSION = 1
CLASSES = ("bug", "contract", "fxlab")  # outside the pass's contract; a fault of fxlab's
UNREAD = "unread"
EFFECTS = ("silently wrong", "raises", "untidy")
_FIELDS = ("Pass", "Effect", "Whole pipeline", "Tracker")


@dataclass(frozen=True)
class Bug:
    """Its script's docstring has the cause, then a paragraph of fields, then a text that is ready to be filed."""

    script: Path
    cause: str
    fields: dict[str, str]
    text: str

    @classmethod
    def read(cls, script):
        paragraphs = (ast.get_docstring(ast.parse(script.read_bytes())) or "").split("\n\n", 2)
        fields = dict(re.findall(r"^([A-Z][a-z ]+): (.*(?:\n +.*)*)", "".join(paragraphs[1:2]), re.MULTILINE))
        if len(paragraphs) < 3 or tuple(fields) != _FIELDS or fields["Effect"] not in EFFECTS:
            raise ValueError(f"{script} needs a cause, the fields {', '.join(_FIELDS)}, and a text for its tracker")
        one_line = {name: " ".join(value.split()) for name, value in fields.items()}
        return cls(script, " ".join(paragraphs[0].split()), one_line, paragraphs[2])

    @property
    def is_silent(self):
        return self.fields["Effect"] == EFFECTS[0]


def bugs_of(name):
    return [Bug.read(script) for script in sorted((PUBLISHED / name).glob("*.py"))]


def read(name, file):
    """None if the project has no such file yet."""
    if not (path := PUBLISHED / name / file).exists():
        return None
    record = json.loads(path.read_text(encoding="utf-8"))
    if record.get("format_version") != FORMAT_VERSION:
        raise ValueError(f"{path} has format version {record.get('format_version')}; this reads {FORMAT_VERSION}")
    return record


def labels_of(name):
    """By a finding's id. A bug's label names its script, and any other says why it is none."""
    labels = (read(name, "labels.json") or {"labels": {}})["labels"]
    for finding, label in labels.items():
        is_whole = (PUBLISHED / label["script"]).is_file() if "script" in label else "why" in label
        if label.get("class") not in CLASSES or not is_whole:
            raise ValueError(f"the label of {finding} in {name} needs a class, and a script that exists or a reason")
    return labels


def found_by_other_runs(name):
    """By script, the command that found a bug which the published sweep didn't meet."""
    return (read(name, "labels.json") or {}).get("other_runs", {})


def sweep_of(report, version, is_seeded):
    """The part of a check's report that is published."""
    options = report.run.options
    rows = [
        {
            "pass": result.subject,
            "unavailable": result.unavailable and re.sub(r"\(/[^)]*\)?", "", result.unavailable),
            "fired": result.fired > 0,
            "programs": result.tried + result.sketched,
            "lines": [result.reached, result.lines],
            "findings": [{"id": found.id, "kind": found.kind, "message": found.message} for found in result.findings],
            "listed_apart": len(result.outside),
        }
        for result in report.subjects
    ]
    limits = f"--budget {report.run.budget:g} --timeout {report.run.timeout:g}"
    command = f"fxlab check {' '.join(options.subjects)} {limits} --seed {options.seed}"
    run = {"command": command, "budget": report.run.budget, "version": version, "torch": report.run.versions["torch"]}
    return {"format_version": FORMAT_VERSION, **run, "seeded": is_seeded, "passes": rows}
