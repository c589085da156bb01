"""ExecuTorch's Cadence backend."""

import sys
from typing import Any

from fxlab.hosts.executorch.backend import KnownBackend
from fxlab.hosts.executorch.host import in_place_and_unverified

_OVERRIDE = ("import typing", "import typing_extensions", "typing.override = typing_extensions.override")


def through_cadence(call: Any, program: Any) -> Any:
    from executorch.backends.cadence.aot import ref_implementations  # noqa: F401 (it gives Cadence's operators kernels)

    return in_place_and_unverified(call, program)


class Cadence(KnownBackend):
    name, packages, before_edge = "Cadence", ("executorch.backends.cadence",), ("export",)
    manage = staticmethod(through_cadence)
    preamble = _OVERRIDE if sys.version_info < (3, 12) else ()  # its passes use a name that Python 3.11 lacks
    imports_first = {"executorch.backends.cadence.aot.": "executorch.backends.cadence.aot.ops_registrations"}
