"""ExecuTorch's backends. Each runs its passes in a way of its own, and lowers what they give by itself."""

from typing import Any

from fxlab.hosts.base import owners_of
from fxlab.hosts.executorch.host import ExecuTorch, through_executorch


class Backend(ExecuTorch):
    """One of which nothing is known, so nothing is demanded of a result but that it is right."""

    packages: tuple[str, ...] = ("executorch.backends",)
    is_strict = goes_on = False

    def claims(self, a_pass: Any) -> bool:
        """The passes of `transforms` are for any backend, and for none."""
        modules = [str(owner.__module__) for owner in owners_of(a_pass)]
        return any(self.defines(name) and not name.startswith("executorch.backends.transforms") for name in modules)


class KnownBackend(Backend):
    manage: Any = staticmethod(through_executorch)
    is_general, is_strict = False, True

    def lifts(self, ir: str) -> bool:
        return True
