"""The tracer and the module tracker. They need only torch, and each loads on first use."""

from typing import TYPE_CHECKING

from fxlab._lazy import lazy_exports

if TYPE_CHECKING:
    from fxlab.tracing._tracer import trace
    from fxlab.tracing._tracker import ModuleTracker

__all__ = ["ModuleTracker", "trace"]

__getattr__ = lazy_exports(__name__, {"trace": "._tracer", "ModuleTracker": "._tracker"})
