"""The tracer and the module tracker. They need only torch, and each loads on first use."""

from typing import TYPE_CHECKING

from fxlab._lazy import lazy_exports

if TYPE_CHECKING:
    from fxlab.tracing._tracer.api import current_trace, is_tracing, named, paused, scope, trace
    from fxlab.tracing._tracer.errors import GuardError, TraceError, TraceWarning
    from fxlab.tracing._tracker import ModuleTracker

__all__ = [
    "GuardError",
    "ModuleTracker",
    "TraceError",
    "TraceWarning",
    "current_trace",
    "is_tracing",
    "named",
    "paused",
    "scope",
    "trace",
]

__getattr__ = lazy_exports(
    __name__,
    {
        **dict.fromkeys(("current_trace", "is_tracing", "named", "paused", "scope", "trace"), "._tracer.api"),
        **dict.fromkeys(("GuardError", "TraceError", "TraceWarning"), "._tracer.errors"),
        "ModuleTracker": "._tracker",
    },
)
