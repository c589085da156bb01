"""Reading the scripts."""

import ast
import re
from dataclasses import dataclass
from pathlib import Path

PUBLISHED = Path(__file__).parents[2] / "reports" / "findings"
EFFECTS = ("silently wrong", "raises", "untidy")
_FIELDS = ("Pass", "Effect", "Whole pipeline", "Tracker")
# By the first word of the field "Whole pipeline".
GROUPS = {
    "Yes": "A default pipeline shows it",
    "Only": "A pipeline shows it only with an option",
    "No": "The pipeline hides it",
    "Not": "Not tried in a pipeline",
}


@dataclass(frozen=True)
class Bug:
    """Its script's docstring has the cause, then a paragraph of fields, then a text that is ready to be filed."""

    script: Path
    cause: str
    effect: str
    pipeline: str
    tracker: str

    @classmethod
    def read(cls, script):
        paragraphs = (ast.get_docstring(ast.parse(script.read_bytes())) or "").split("\n\n", 2)
        fields = dict(re.findall(r"^([A-Z][a-z ]+): (.*(?:\n +.*)*)", "".join(paragraphs[1:2]), re.MULTILINE))
        if len(paragraphs) < 3 or tuple(fields) != _FIELDS or fields["Effect"] not in EFFECTS:
            raise ValueError(f"{script} needs a cause, the fields {', '.join(_FIELDS)}, and a text for its tracker")
        bug = cls(script, *(" ".join(text.split()) for text in (paragraphs[0], *map(fields.get, _FIELDS[1:]))))
        if bug.group is None:
            raise ValueError(f"in {script}, Whole pipeline must start with one of {', '.join(GROUPS)}")
        return bug

    @property
    def group(self):
        return GROUPS.get(re.split(r"\W", self.pipeline)[0])


def bugs_of(project="*"):
    return [Bug.read(script) for script in sorted(PUBLISHED.glob(f"{project}/*.py"))]
