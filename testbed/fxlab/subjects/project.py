"""A project's `[tool.fxlab]` in pyproject.toml: its host, and the contracts of its passes."""

import builtins
import sys
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from fxlab import plugins
from fxlab.contract import Contract, checked
from fxlab.errors import UsageError
from fxlab.hosts.base import Host
from fxlab.subjects.loading import load_object
from fxlab.subjects.subject import Subject

_KEYS = ("host", "passes")
_OF_OBJECTS = ("irs", "after", "refusals", "precondition", "programs")  # options whose values are references


def load_host(reference: str, folder: Path = Path()) -> Host:
    """By the name of its entry point, or as package.module:Name or path/to/file.py:Name."""
    registered = plugins.registered("hosts")
    if ":" not in reference and reference not in registered:
        raise UsageError(
            f"unknown host {reference!r}; give module:Name, file.py:Name or one of {', '.join(registered)}"
        )
    kind = _loaded(reference, folder) if ":" in reference else registered[reference].load()
    if not (isinstance(kind, type) and issubclass(kind, Host)):
        raise UsageError(f"{reference} isn't a subclass of fxlab.Host")
    return kind()


def _loaded(value: Any, folder: Path) -> Any:
    """Files and modules are looked for in the project's folder."""
    if isinstance(value, list):
        return [_loaded(item, folder) for item in value]
    if not isinstance(value, str) or ":" not in value:
        return getattr(builtins, value, value) if isinstance(value, str) else value
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    return load_object(str(folder / value) if value.rpartition(":")[0].endswith(".py") else value)


@dataclass
class Project:
    file: Path = Path("pyproject.toml")
    host_name: str = ""
    passes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def host(self) -> Host | None:
        try:
            return load_host(self.host_name, self.file.parent) if self.host_name else None
        except UsageError as error:
            raise UsageError(f"{self.file}: tool.fxlab.host: {error}") from error

    def contract(self, subject: Subject) -> Contract:
        """A key is a pattern for a pass's identity or its name. A later table goes before an earlier one."""
        contract, names = Contract(), (subject.identity, subject.name, subject.identity.rpartition(":")[2])
        for key, options in self.passes.items():
            try:
                checked(options)
                if any(name == key or fnmatchcase(name, key) for name in names):
                    loaded = {name: _loaded(options[name], self.file.parent) for name in _OF_OBJECTS if name in options}
                    contract = Contract(**{**options, **loaded}).over(contract)
            except UsageError as error:
                raise UsageError(f'{self.file}: [tool.fxlab.passes."{key}"]: {error}') from error
        return contract


def _is_table_of(value: Any, kind: type) -> bool:
    return isinstance(value, dict) and all(isinstance(item, kind) for item in value.values())


def current_project() -> Project:
    """That of the nearest pyproject.toml, in the current folder or above it."""
    files = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    if (file := next(filter(Path.is_file, files), None)) is None:
        return Project()
    try:
        table = dict(tomllib.loads(file.read_text("utf-8-sig")).get("tool", {}).get("fxlab", {}))
    except (OSError, ValueError, AttributeError, TypeError) as error:
        raise UsageError(f"can't read [tool.fxlab] from {file}, as TOML in UTF-8: {error}") from error
    for key in sorted(table.keys() - _KEYS):
        advice = 'Options for every pass go under [tool.fxlab.passes."*"]'
        raise UsageError(f"{file}: [tool.fxlab] takes host and passes, and not {key}. {advice}")
    if "host" in table and not (table["host"] and isinstance(table["host"], str)):
        raise UsageError(f'{file}: tool.fxlab.host takes text, such as "my_backend.testing:MyHost"')
    if not _is_table_of(table.get("passes", {}), dict):
        raise UsageError(f'{file}: tool.fxlab.passes takes a table for each pass, as [tool.fxlab.passes."module:name"]')
    return Project(file, table.get("host", ""), table.get("passes", {}))
