"""The names of modules, and scopes: sets of names that are open together."""

from collections.abc import Iterator
from functools import partial
from weakref import ref

from torch import Tensor, nn

Scope = frozenset[str]
GLOBAL: Scope = frozenset({"Global"})


class Record:
    """What is known of one module, which is held weakly."""

    __slots__ = ("last_call", "module", "name", "outdated", "parent")

    def __init__(self, module: "ref[nn.Module]", name: str, parent: "Record | None") -> None:
        self.module = module
        self.name = name
        self.parent = parent
        self.outdated = False
        self.last_call: tuple[Scope | None, Scope] = (None, GLOBAL)  # the caller's scope, and its own

    def lineage(self) -> Iterator["Record"]:
        record: Record | None = self
        while record is not None:
            yield record
            record = record.parent


class Names:
    """Names each module by its first path in the root's `named_modules()`, after the root's class."""

    def __init__(self) -> None:
        self.records: dict[int, Record] = {}  # by id(), since a module may define __eq__ or have no hash
        self.classes: set[type] = set()  # of the modules named since it was last emptied
        self._scopes: dict[Scope, Scope] = {}
        self._owners: tuple[int | None, dict[int, Record]] = (None, {})

    def learn(self, module: nn.Module, caller: Record | None, *, outermost: bool) -> Record:
        """Name a module that is new, or a root that has lost some of its modules to another root."""
        calling_module = caller.module() if caller else None
        if caller and calling_module is not None and id(module) not in self.records:
            # The caller may have gained it since the caller's own tree was named.
            self._name_tree(calling_module, caller.name, caller.parent, rename=False)
        # Only a root renames: a container made on the spot, such as `self.layers[:2]`, must not.
        if outermost or id(module) not in self.records:
            self._name_tree(module, type(module).__name__, None, rename=outermost)
        return self.records[id(module)]

    def _name_tree(self, top: nn.Module, top_name: str, top_parent: Record | None, *, rename: bool) -> None:
        records, seen = self.records, set()
        pending = [(top, top_name, top_parent)]
        while pending:
            module, name, parent = pending.pop()
            key = id(module)
            if key in seen:
                continue
            seen.add(key)
            self.classes.add(type(module))
            record = records.get(key)
            if record is not None and rename:
                *_, former_root = record.lineage()
                former_root.outdated = True
            if record is None or rename:
                record = records[key] = Record(ref(module, partial(records.pop, key)), name, parent)
            if module._modules:
                children = module._modules.items()
                pending += [(child, f"{name}.{step}", record) for step, child in children if child is not None][::-1]

    def scope_inside(self, outer: Scope, record: Record) -> Scope:
        """Equal scopes are one object, so that a repeated call is recognised by identity."""
        scope = outer | {record.name}
        scope = self._scopes.setdefault(scope, scope)
        record.last_call = (outer, scope)
        return scope

    def scope_of_leaf(self, leaf: Tensor | None, backward: int) -> Scope:
        """Where a parameter's gradient is accumulated: in the nearest module that owns it and has been called."""
        indexed_in, owners = self._owners
        if indexed_in != backward:
            owners = {}
            for record in list(self.records.values()):
                if (module := record.module()) is not None:
                    for parameter in module._parameters.values():
                        owners.setdefault(id(parameter), record)
            self._owners = (backward, owners)
        lineage = owners[id(leaf)].lineage() if id(leaf) in owners else ()
        return next((record.last_call[1] for record in lineage if record.last_call[0] is not None), GLOBAL)
