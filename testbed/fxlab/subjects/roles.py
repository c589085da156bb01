"""What a subject can be. Importing this costs no torch."""

from pkgutil import resolve_name
from typing import Any

from fxlab.errors import UsageError

ROLES = {
    "pass": "fxlab.subjects.subject:Subject",
    "inserter": "fxlab.subjects.inserter:Inserter",
    "propagator": "fxlab.subjects.propagator:Propagator",
    "tracer": "fxlab.subjects.tracer:Tracer",
    "tracker": "fxlab.subjects.tracker:Tracker",
}


def check_role(role: Any) -> str:
    if not isinstance(role, str) or role not in ROLES:
        raise UsageError(f"unknown role {role!r}; choose from {', '.join(ROLES)}")
    return role


def kind_of(role: Any) -> Any:
    """The class of the subjects in this role."""
    return resolve_name(ROLES[check_role(role)])
