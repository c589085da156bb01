"""Takes an example argument apart: the graph reads its tensors and numbers, guards the rest, and repeats changes."""

import copy
import dataclasses
import operator
from collections import deque
from typing import Any

import torch
from torch import fx

from fxlab.tracing._tracer import holders, objects, runtime
from fxlab.tracing._tracer.holders import MISSING
from fxlab.tracing._tracer.ordered import OrderWatchingDict
from fxlab.tracing._tracer.recorder import Recorder, alias
from fxlab.tracing._tracer.snapshot import Snapshot
from fxlab.tracing._tracer.stand_ins import STAND_INS, plain


@dataclasses.dataclass
class _Adopted:
    node: fx.Node
    what: str
    example: Any
    holder: Any  # what the program gets
    given: dict[Any, Any]  # its entries when the run starts
    originals: dict[Any, Any] | None  # the example's own entries, if the holder is the example itself


class Arguments:
    """The program gets copies of lists, dicts and dataclasses. Any other object it gets itself, with all in it.

    Entries that it replaces in a copy are replaced in the example too, since the run is a real one. If it changes the
    form of an argument, those examples stay as they were, so that the trace can be called on them.
    """

    def __init__(self, recorder: Recorder, snapshot: Snapshot) -> None:
        self._recorder = recorder
        self._snapshot = snapshot
        self._adopted: dict[int, _Adopted] = {}
        self._replaced: list[tuple[_Adopted, dict[Any, Any]]] = []
        self._order_guards: list[tuple[OrderWatchingDict, fx.Node, str]] = []

    def guard_form(self, node: fx.Node, example: Any, what: str, describe: Any = runtime.describe) -> fx.Node:
        return self._recorder.guard(self._recorder.call(describe, node), describe(example), what, warn=False)

    def adopt(self, example: Any, node: fx.Node, what: str, *, expected: bool = False, inside: str = "") -> Any:
        """`inside` names the object that the example is part of, if it is part of one."""
        recorder = self._recorder
        if type(example) in STAND_INS:  # of a trace around this one
            example = plain(example)
        if isinstance(example, torch.Tensor):
            if inside:
                self.guard_form(node, example, what)
            return self._adopt_tensor(example, node)
        if type(example) in (int, float):
            self.guard_form(node, example, what)
            return recorder.wrap(example, node)
        if (known := self._adopted.get(id(example))) is not None:
            same = recorder.call(operator.is_, node, known.node)
            recorder.guard(same, True, f"whether {what} is the same object as another", warn=False)
            return known.holder
        if isinstance(example, tuple):
            self.guard_form(node, example, what)
            items = self._adopt_entries(example, node, what, inside)
            return getattr(type(example), "_make", type(example))(items.values())
        if isinstance(example, (list, dict, deque)) or (holders.is_open(example) and not expected):
            return self._adopt_holder(example, node, what, inside)
        if example is not None and not expected and inside:
            recorder.warn(f"Tracing froze the flags and names in {inside}; the graph raises GuardError if they change")
        recorder.guard(node, example, what, warn=example is not None and not expected and not inside)
        self._snapshot.add(example)
        return example

    def _adopt_tensor(self, example: torch.Tensor, node: fx.Node) -> torch.Tensor:
        # A new object, because the example may also be another argument, a weight or a global.
        tensor = example.detach().requires_grad_(example.requires_grad) if example.is_leaf else alias(example)
        if isinstance(example, torch.nn.Parameter) and not isinstance(tensor, torch.nn.Parameter):
            tensor = torch.nn.Parameter(tensor, example.requires_grad)
        if example.is_leaf and example.grad is not None:
            tensor.grad = example.grad
        vars(tensor).update(vars(example))
        self._recorder.bind(tensor, node)
        self._recorder.twins[tensor] = example
        return tensor

    def _adopt_entries(self, example: Any, node: fx.Node, what: str, inside: str) -> dict[Any, Any]:
        recorder, adopted = self._recorder, {}
        is_container = isinstance(example, (tuple, list, dict, deque))
        for key, value in holders.entries(example).items():
            part = recorder.query(operator.getitem if is_container else getattr, node, recorder.argument(key))
            adopted[key] = self.adopt(
                value, part, f"{what}[{key!r}]" if is_container else f"{what}.{key}", inside=inside
            )
        return adopted

    def _adopt_holder(self, example: Any, node: fx.Node, what: str, inside: str) -> Any:
        is_copied = not inside and (isinstance(example, (list, dict)) or dataclasses.is_dataclass(example))
        holder = copy.copy(example) if is_copied else example
        if is_copied and type(example) is dict and len(example) > 1:
            holder = OrderWatchingDict(example)
            guard = self.guard_form(node, example, what, runtime.describe_unordered)
            self._order_guards.append((holder, guard, runtime.describe(example)))
        else:
            self.guard_form(node, example, what, runtime.form)
        self._recorder.given[id(holder)] = example, node
        self._snapshot.forget(holder)
        self._snapshot.add(type(example))
        originals = None if is_copied else holders.entries(example)
        adopted = self._adopted[id(example)] = _Adopted(node, what, example, holder, {}, originals)
        adopted.given = self._adopt_entries(example, node, what, "" if is_copied else inside or what)
        for key, value in adopted.given.items():
            if value is not MISSING:
                holders.put(holder, key, value)
        return holder

    def share(self) -> None:
        """From here on, a node that names one of the holders gets the caller's own."""
        self._recorder.held.update({id(each.holder): each.node for each in self._adopted.values()})

    def write_back(self) -> None:
        recorder = self._recorder
        changes = [(each, holders.entries(each.holder)) for each in self._adopted.values()]
        changes = [(each, after) for each, after in changes if not holders.is_untouched(each.given, after)]
        if changes and len(self._adopted) > 1:
            with recorder.at_start():
                recorder.call(runtime.guard_distinct, *(each.node for each in self._adopted.values()))
        reshaped = [each for each, after in changes if _changes_form(each.given, after)]
        for each in reshaped:
            if each.originals is not None:
                recorder.warn(
                    f"The program changes the form of {each.what}; the graph raises GuardError on the new one"
                )
        if not reshaped:
            self._replaced = [(each, after) for each, after in changes if each.originals is None]
        for each, after in changes:
            if isinstance(each.holder, holders.SEQUENCES):
                recorder.call(runtime.replace_items, each.node, recorder.fresh_argument(list(after.values())), True)
                continue
            pairs = holders.changes(each.holder, each.given, after)
            recorder.call(runtime.update, each.node, recorder.fresh_argument(pairs), True)

    def guard_orders(self) -> None:
        for holder, guard, description in self._order_guards:
            if holder.order_was_read:
                guard.args[0].target = runtime.describe  # type: ignore[union-attr]
                guard.update_arg(1, description)

    def restore(self) -> None:
        """Takes the tracer's stand-ins out of the caller's objects, and leaves the program's changes in."""
        for each in self._adopted.values():
            if each.originals is None:
                continue
            for key, value in holders.entries(each.holder).items():
                if key in each.given and value is each.given[key] and value is not MISSING:
                    holders.put(each.holder, key, each.originals[key])
        examples = {id(each.holder): each.example for each in self._adopted.values()}
        for each, after in self._replaced:
            for key in holders.changed_keys(each.given, after):
                holders.put(each.example, key, examples.get(id(after[key]), after[key]))
        objects.settle(list(examples.values()))


def _changes_form(before: dict[Any, Any], after: dict[Any, Any]) -> bool:
    """Whether the guards on a holder would refuse it as the run left it."""
    if before.keys() != after.keys():
        return True
    pairs = [(before[key], after[key]) for key in holders.changed_keys(before, after)]
    return any(
        old is None or isinstance(old, (bool, str)) or runtime.describe(plain(old)) != runtime.describe(plain(new))
        for old, new in pairs
    )
