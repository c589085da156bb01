"""Names that have moved to `form`, `applying` and `outcomes`. Import them from there."""

from typing import Any

from fxlab.irs.ir import unlifted
from fxlab.judge import applying
from fxlab.judge.form import Form, form_of
from fxlab.judge.outcomes import graph_module, recompiled

__all__ = ["Form", "apply", "form_of", "graph_module", "recompiled", "unlifted"]


def apply(form: Form, target: Any, inputs: Any) -> tuple[Any, bool | None]:
    return applying.apply(form, target, inputs)[:2]
