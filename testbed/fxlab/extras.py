"""The optional packages. Asking after one doesn't import it."""

import sys
from importlib.util import find_spec

from fxlab import plugins
from fxlab.errors import UsageError


def missing(extra: str, *packages: str) -> str | None:
    """What to install, if an extra of pyproject.toml isn't there. Most have one package, of the same name."""
    absent = [package for package in packages or [extra] if find_spec(package) is None]
    return f"it needs {' and '.join(absent)}: pip install 'fxlab[{extra}]'" if absent else None


def require(extra: str, user: str = "this") -> None:
    if reason := missing(extra):
        raise UsageError(f"{user} can't run here: {reason}")


def import_preamble(module: str) -> list[str]:
    """What must run before the module can be imported."""
    hosts = [host for host in plugins.hosts() if host.defines(module)]
    firsts = [first for host in hosts for start, first in host.imports_first.items() if module.startswith(start)]
    return [*(line for host in hosts for line in host.preamble), *(f"import {first}" for first in firsts)]


def prepare_import(module: str) -> None:
    if "" not in sys.path:
        sys.path.append("")
    # One backend's modules may import another's.
    top = module.partition(".")[0]
    kin = [package for host in plugins.hosts() for package in host.packages if package.partition(".")[0] == top]
    exec("\n".join(line for name in (*kin, module) for line in import_preamble(name)), {})
