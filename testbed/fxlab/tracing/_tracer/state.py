"""Makes the graph repeat, or guard against, what the run did to state outside its arguments.

Only afterwards is it known which holders are state. So the nodes that read them are put in at the start of the graph,
and take the place of the constants that stood for their tensors during the run.
"""

import operator
import random
import types
from functools import cached_property
from typing import Any

import torch
from torch import fx, nn

from fxlab.tracing._tracer import holders, objects, runtime, usage
from fxlab.tracing._tracer.holders import MISSING
from fxlab.tracing._tracer.recorder import LITERALS, Recorder, Unrecorded
from fxlab.tracing._tracer.snapshot import Holding, Snapshot, fingerprint
from fxlab.tracing._tracer.stand_ins import plain

RANDOM_NUMBERS = "The program drew from Python's or NumPy's random numbers, which are constants in the graph"

_SCALARS = (int, float, str)
_NEEDS_RESET = "The program changes more of {} than its tensors; the graph raises GuardError unless it is reset"
_METADATA = {"size", "dim", "numel", "shape", "ndim", "dtype", "device"}
_RANDOM = ("rand", "normal", "uniform", "bernoulli", "dropout", "multinomial", "poisson", "exponential")


class State:
    def __init__(self, recorder: Recorder, snapshot: Snapshot) -> None:
        self._recorder = recorder
        self._snapshot = snapshot
        self._nodes: dict[tuple[int, Any], fx.Node] = {}
        self._variables: dict[tuple[int, Any], holders.Variable] = {}
        self._changes: list[tuple[Holding, list[Any], dict[Any, Any]]] = []
        self._carried: dict[int, tuple[torch.Tensor, fx.Node, str]] = {}
        for place in snapshot.places.values():
            after = place.now()
            if holders.is_untouched(place.before, after):
                continue
            keys = [key for key in holders.changed_keys(place.before, after) if self._is_ours(place, key, after)]
            if not keys and isinstance(place.holder, dict) and list(place.before) != list(after):
                keys = list(after)  # only their order has changed
            if keys:
                self._changes.append((place, keys, after))

    def _is_ours(self, place: Holding, key: Any, after: dict[Any, Any]) -> bool:
        """The hook on `Module.__setattr__` has dealt with a tensor or a scalar that replaced another."""
        if (id(place.holder), key) not in self._recorder.assigned:
            return True
        pair = _old_value(place, key), plain(after.get(key))
        return not any(all(isinstance(value, kind) for value in pair) for kind in (torch.Tensor, _SCALARS))

    def record(self) -> None:
        carried = [change for change in self._changes if self._triage(*change)]
        with self._recorder.at_start():
            for place, keys, after in carried:
                self._read(place, keys, after)
        for place, keys, after in carried:
            self._write(place, keys, after)
        for value, before, name in self._snapshot.fingerprints.values():
            if fingerprint(value) == before or self._usage([name]).only_writes:
                continue
            if isinstance(value, random.Random) or hasattr(value, "bit_generator"):
                self._recorder.warn(RANDOM_NUMBERS)
            else:
                self._give_up(repr(name) if name else f"a {type(value).__name__}")

    def rewire(self) -> None:
        """The last step, since the output and the writes may name a tensor that the state held."""
        recorder = self._recorder
        for tensor, node, what in self._carried.values():
            if (constant := recorder.first_reads.get(id(tensor))) is None:
                continue
            if self._is_ambiguous(tensor):
                with recorder.at_start():
                    same = recorder.call(operator.is_, node, recorder.constant(tensor))
                    recorder.guard(same, True, f"whether {what} holds a tensor that is also elsewhere", warn=True)
            else:
                constant.replace_all_uses_with(node)
            recorder.outside_tensors.pop(constant.target, None)
        for place, _, _ in self._changes:
            objects.settle(place.holder if not place.is_scope else list(place.now().values()))
            for key, value in place.now().items() if place.is_scope else ():
                if objects.needs_settling(value):
                    self._variable(place, key).value = plain(value)

    def is_read_on_each_call(self, place: Holding, key: Any) -> bool:
        return (id(place), key) in self._nodes or id(place.before[key]) in self._carried

    def _is_ambiguous(self, tensor: torch.Tensor) -> bool:
        """Whether there is no telling through which of its holders the program read the tensor."""
        return self._snapshot.tensor_paths.get(id(tensor), 0) > 1 or isinstance(tensor, nn.Parameter)

    # What kind of state is it?

    def _triage(self, place: Holding, keys: list[Any], after: dict[Any, Any]) -> bool:
        """Whether the next call depends on the change. If not, this does what else the change needs."""
        olds, news = [_old_value(place, key) for key in keys], [after.get(key, MISSING) for key in keys]
        names = place.names if _is_container(place) else keys
        what, used = _label(place, keys[0]), self._usage(names)
        was_empty = all(old is None or old is MISSING for old in olds)
        is_read = not used.only_writes or any(self._recorder.source_of(old) for old in objects.data_in(olds))
        if was_empty and not _is_container(place) and used.writes and not used.early_reads and not place.parent:
            is_read = False
        sources = [self._recorder.source_of(value) for value in objects.data_in(news) if self._is_new(value)]
        if not is_read:
            self._repeat_log(place, keys, after, what)
        elif any(source is None or isinstance(source, Unrecorded) for source in sources):
            self._give_up(what)
        elif was_empty and used.writes == 1 and not used.updates and self._is_memo(place, news):
            self._recorder.warn(f"The program filled {what} in this run; the graph computes its value on every call")
        else:
            return True
        return False

    def _is_new(self, value: Any) -> bool:
        return id(value) not in self._snapshot.tensor_paths and not isinstance(value, nn.Parameter)

    @cached_property
    def _codes(self) -> set[types.CodeType]:
        """The code that called torch, and the functions that it can have called by name."""
        codes = self._recorder.locator.program_codes()
        functions = list(self._snapshot.functions.values())
        for place, _, _ in self._changes:
            functions += _methods_around(place)
        while True:
            names = {name for code in codes for name in usage.all_names(code)}
            called = {function.__code__ for function in functions if _may_be_called(function, names)}
            if called <= codes:
                return codes
            codes |= called

    def _usage(self, names: list[Any]) -> usage.Usage:
        if not all(isinstance(name, str) for name in names):
            return usage.Usage(reads=1, early_reads=1)
        counts = [usage.usage(name, self._codes) for name in set(names)]
        total = usage.Usage(*map(sum, zip(*counts)))
        return total._replace(writes=max(each.writes for each in counts) if all(each.writes for each in counts) else 0)

    def _is_memo(self, place: Holding, news: list[Any]) -> bool:
        """Whether the new entries would be the same if they were made again, as a cached mask or table is."""
        made = [value for value in objects.data_in(news) if self._is_new(value)]
        if isinstance(place.holder, holders.SEQUENCES) and len(place.before) != len(place.holder):
            return False
        pending, seen = [self._recorder.argument(value) for value in made], set()
        if any(_is_written(node) for node in pending):
            return False
        while pending:
            node = pending.pop()
            name = str(node.args[1] if node.target is getattr else getattr(node.target, "__name__", node.target))
            if node.op == "placeholder" or (node.op != "get_attr" and any(part in name for part in _RANDOM)):
                return False
            if node not in seen and name not in _METADATA:
                seen.add(node)
                pending += node.all_input_nodes[name.startswith("new_") or name.endswith("_like") :]
        return True

    def _give_up(self, what: str) -> None:
        self._recorder.warn(f"The program changes {what} in a way that the graph can't repeat, so it raises GuardError")
        self._recorder.call(runtime.guard, "changed", "unchanged", f"{what}, which the program changes,")

    def _repeat_log(self, place: Holding, keys: list[Any], after: dict[Any, Any], what: str) -> None:
        """The program only adds to the holder. The graph does too, if what is added holds its tensors."""
        recorder = self._recorder
        if all((id(place.holder), key) in recorder.assigned and torch.is_tensor(after.get(key)) for key in keys):
            return
        news = [after.get(key, MISSING) for key in keys]
        sources = [recorder.source_of(value) for value in objects.data_in(news) if torch.is_tensor(value)]
        is_traced = bool(sources) and not any(each is None or isinstance(each, Unrecorded) for each in sources)
        if is_traced and any(isinstance(place.before.get(key), (int, float)) for key in keys):
            self._give_up(what)  # a running total that began as a number
        elif is_traced and isinstance(place.holder, holders.SEQUENCES) and keys[0] == len(place.before):
            recorder.call(runtime.extend, self._holder(place), recorder.fresh_argument(news))
        elif is_traced and getattr(place.holder, "maxlen", None) is None:
            self._write(place, keys, after, whole=False)
        elif is_traced or isinstance(place.anchor.holder, nn.Module):
            recorder.warn(f"The graph doesn't repeat the change to {what}, which the program never reads")

    # Nodes

    def _variable(self, place: Holding, key: Any) -> holders.Variable:
        attribute = key if place.variables is None else place.variables[key]
        return self._variables.setdefault((id(place), key), holders.Variable(place.holder, attribute))

    def _holder(self, place: Holding) -> fx.Node:
        if place.parent is None:
            return self._recorder.constant(place.holder, "state")
        return self._entry(place.parent, place.key)

    def _entry(self, place: Holding, key: Any) -> fx.Node:
        recorder = self._recorder
        if (id(place), key) not in self._nodes:
            with recorder.at_start():
                if place.is_scope:
                    node = self._part(recorder.constant(self._variable(place, key), "variable"), "value")
                else:
                    node = self._part(self._holder(place), key)
            self._nodes[id(place), key] = node
        return self._nodes[id(place), key]

    def _part(self, node: fx.Node, key: Any) -> fx.Node:
        return self._recorder.query(runtime.entry, node, self._recorder.argument(key))

    def _read(self, place: Holding, keys: list[Any], after: dict[Any, Any]) -> None:
        recorder, what = self._recorder, _label(place, keys[0])
        recorder.call(runtime.keeps_state, what)
        self._share(place)
        if not place.is_scope:
            self._guard_form(self._holder(place), place.holder, place.before, what)
        if list(place.before) != list(after) and not place.is_scope:
            recorder.warn(_NEEDS_RESET.format(what))
        for key in keys if place.is_scope else place.before:
            old = _old_value(place, key)
            if old is MISSING and not place.is_scope:
                continue
            node = self._entry(place, key)
            if key in keys or objects.holds_data(old):
                self._expect(node, old, _label(place, key), deep=key in keys)
            if key in keys and self._outline(old, old=True) != self._outline(after.get(key, MISSING), old=False):
                recorder.warn(_NEEDS_RESET.format(_label(place, key)))

    def _share(self, place: Holding | None) -> None:
        """A result that holds the state gets the state itself."""
        while place is not None and not place.is_scope:
            self._recorder.held[id(place.holder)] = self._holder(place)
            place = place.parent

    def _contents(self, value: Any, *, old: bool) -> dict[Any, Any] | None:
        place = self._snapshot.places.get(id(value))
        if old:
            return None if place is None or place.is_scope else place.before
        return holders.entries(value) if holders.is_holder(value) and type(value) is not torch.Size else None

    def _outline(self, value: Any, *, old: bool, depth: int = 0) -> Any:
        """What `_expect` guards."""
        contents = self._contents(value, old=old) if depth < objects.DEEPEST else None
        if contents is not None:
            return {key: self._outline(item, old=old, depth=depth + 1) for key, item in contents.items()}
        if isinstance(value, torch.Tensor):
            return torch.Tensor
        return value if type(value) in (*LITERALS, float, torch.device, torch.Size) else id(value)

    def _guard_form(self, node: fx.Node, holder: Any, contents: dict[Any, Any], what: str) -> None:
        form = self._recorder.call(runtime.form, node)
        self._recorder.guard(form, runtime.form_with(holder, list(contents)), what, warn=False)

    def _expect(self, node: fx.Node, old: Any, what: str, *, deep: bool, depth: int = 0) -> None:
        recorder = self._recorder
        if isinstance(old, torch.Tensor):
            if not deep and self._is_ambiguous(old):
                return
            recorder.guard(recorder.call(runtime.describe, node), "a tensor", what, warn=False)
            self._carried.setdefault(id(old), (old, node, what))
        elif deep and depth < objects.DEEPEST and (contents := self._contents(old, old=True)) is not None:
            self._guard_form(node, old, contents, what)
            if type(old) is not tuple:
                recorder.held[id(old)] = node
            for key, item in contents.items():
                self._expect(self._part(node, key), item, what, deep=True, depth=depth + 1)
        elif deep:
            recorder.guard(node, old, what, warn=False)
        else:
            recorder.held[id(old)] = node

    def _write(self, place: Holding, keys: list[Any], after: dict[Any, Any], *, whole: bool = True) -> None:
        recorder = self._recorder
        if place.is_scope:
            for key in keys:
                variable = recorder.constant(self._variable(place, key), "variable")
                recorder.call(runtime.update, variable, [("value", recorder.fresh_argument(after.get(key, MISSING)))])
        elif whole and isinstance(place.holder, holders.SEQUENCES):
            recorder.call(runtime.replace_items, self._holder(place), recorder.fresh_argument(list(after.values())))
        else:
            changes = holders.changes(place.holder, place.before, after)
            recorder.call(runtime.update, self._holder(place), recorder.fresh_argument(changes))


def _old_value(place: Holding, key: Any) -> Any:
    if key in place.before or _is_container(place) or place.variables is not None or isinstance(place.holder, type):
        return place.before.get(key, MISSING)
    default = getattr(type(place.holder), key, MISSING)
    return default if type(default) in (*LITERALS, float, tuple) else MISSING


def _is_container(place: Holding) -> bool:
    return isinstance(place.holder, (dict, *holders.SEQUENCES))


def _label(place: Holding, key: Any) -> str:
    name = place.name_of(key)
    return repr(name) if name else f"a {type(place.holder).__name__}"


def _is_written(node: fx.Node) -> bool:
    """Whether the node is itself an update in place, which a later call would make on top of this one."""
    name = str(getattr(node.target, "__name__", node.target))
    is_update = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
    return is_update or any(user.target is operator.setitem and user.args[0] is node for user in node.users)


def _methods_around(place: Holding | None) -> list[types.FunctionType]:
    """Those of the objects on the way to a holder, which may be a library's."""
    methods = []
    while place is not None:
        for kind in type(place.holder).__mro__:
            if not kind.__module__.startswith("torch."):
                members = (getattr(member, "fget", member) for member in vars(kind).values())
                methods += [member for member in members if isinstance(member, types.FunctionType)]
        place = place.parent
    return methods


def _may_be_called(function: types.FunctionType, names: set[str]) -> bool:
    name = function.__qualname__.rpartition(".")[2]
    return not usage.is_method(function) or name in names or name.startswith("__") or name in ("forward", "<lambda>")
