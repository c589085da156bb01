"""The IRs by name. Importing this costs no torch, so a wrong name is refused at once."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from fxlab.errors import UsageError
from fxlab.plugins import registered

if TYPE_CHECKING:
    from fxlab.irs.ir import IR

IRS = {
    "fx": "fxlab.irs.emitted:FX",
    "aten": "fxlab.irs.aten:ATEN",
    "export": "fxlab.irs.export:EXPORT",
    "core": "fxlab.irs.export:CORE",
    "dynamo": "fxlab.irs.dynamo:DYNAMO",
    **{name: entry.value for name, entry in registered("irs").items()},
}


def check_ir(ir: Any) -> Any:
    if not callable(ir) and not (isinstance(ir, str) and ir in IRS):
        raise UsageError(f"unknown IR {ir!r}; choose from {', '.join(IRS)}, or give a capture function")
    return ir


def as_ir(given: Any) -> "IR":
    """The IR that a name or a user's capture step stands for."""
    from fxlab.irs.custom import custom_ir

    return custom_ir(given) if callable(check_ir(given)) else resolve_name(IRS[given])
