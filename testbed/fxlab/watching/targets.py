"""What `--fxlab-watch` names, as the functions whose calls are to be seen."""

import inspect
from dataclasses import dataclass
from functools import partial
from types import FunctionType
from typing import Any

from fxlab.errors import UsageError
from fxlab.judge.form import entry_of
from fxlab.naming import name_of
from fxlab.subjects.discovery import passes_in
from fxlab.subjects.loading import as_subject, load_object
from fxlab.subjects.subject import Subject
from fxlab.watching.hooks import can_hook


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    identity: str
    reference: str
    owner: Any  # a function, a class, or one object
    entries: tuple[FunctionType, ...]  # a test may run the pass through any of these
    subject: Subject | None  # if the user gave it a contract
    named: bool  # by the user, and not only found in a package

    @property
    def is_function(self) -> bool:
        return self.owner in self.entries

    def runs_on(self, instance: Any) -> bool:
        """A subclass is another pass, and one that a test defines may be broken on purpose."""
        return instance is self.owner or type(instance) is self.owner


def _target(name: str, reference: str, named: bool) -> Target:
    loaded = load_object(reference)
    subject = loaded if isinstance(loaded, Subject) else None
    if subject and len(subject.passes) > 1:
        raise UsageError(f"{reference} is a list of passes; watch each of them")
    owner = subject.passes[0] if subject else loaded
    while isinstance(owner, partial) or inspect.ismethod(owner):
        owner = owner.func if isinstance(owner, partial) else owner.__self__
    if isinstance(owner, FunctionType):
        entries: list[Any] = [owner]
    else:
        cls = owner if isinstance(owner, type) else type(owner)
        entries = [getattr(cls, method, None) for method in (entry_of(owner) or "__call__", "call", "apply")]
    if not (hookable := tuple(filter(can_hook, entries))):
        raise UsageError(f"{reference} is {name_of(type(loaded))}, not a pass that is written in Python")
    identity = as_subject(loaded).identity
    return Target(subject.name if subject else name, identity, reference, owner, hookable, subject, named)


def targets_of(given: str) -> list[Target]:
    """`given` is package.module:name, or a package."""
    if ":" in given:
        return [_target(given.rpartition(":")[2], given, named=True)]
    targets = []
    for found in passes_in(given):
        try:
            targets += [] if found.problem else [_target(found.name, found.reference, named=False)]
        except UsageError:  # a list of passes, whose members are found by themselves
            continue
    return targets
