"""Writes reports/findings/field.md from the scripts.

python -m benchmarks.field.publish
"""

from pathlib import Path

import jinja2

from benchmarks.field.bugs import EFFECTS, GROUPS, PUBLISHED, bugs_of

PAGE = PUBLISHED / "field.md"


def page():
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, trim_blocks=True, undefined=jinja2.StrictUndefined)
    templates.filters["cell"] = lambda text: text.replace("|", "\\|").replace("<", "&lt;")
    bugs = sorted(bugs_of(), key=lambda bug: EFFECTS.index(bug.effect))
    groups = {title: [bug for bug in bugs if bug.group == title] for title in GROUPS.values()}
    return templates.get_template("field.md.jinja").render(total=len(bugs), groups=groups, effects=EFFECTS)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
