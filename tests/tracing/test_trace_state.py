"""State outside the arguments: in attributes, closures, globals and classes."""

import collections
import copy
import functools
import itertools
import types

import numpy as np
import pytest
import torch
from torch import nn

from fxlab.passes import fold_constants, propagate_shapes
from fxlab.tracing import GuardError, TraceError, trace
from tests.tracing.helpers import reloaded, trace_and_warnings

STEPS = [torch.arange(2.0) + step for step in range(1, 5)]


class Keeper(nn.Module):
    """Calls `step(self, x)`, with the given attributes."""

    def __init__(self, step, **attributes):
        super().__init__()
        self.step = step
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, x):
        return self.step(self, x)


class Cache:
    def __init__(self):
        self.keys = torch.zeros(1)

    def __call__(self, x):
        self.keys = torch.cat([self.keys, x])
        return self.keys * self.keys.size(0)


class Slotted:
    __slots__ = ("keys",)
    __init__, __call__ = Cache.__init__, Cache.__call__


def in_a_dict(self, x):
    self.state["keys"] = torch.cat([self.state["keys"], x])
    return self.state["keys"] * 2


def in_a_tuple(self, x):
    keys, values = self.past
    self.past = torch.cat([keys, x]), values + x
    return keys.sum() + self.past[1]


def in_nested_lists(self, x):
    for layer in self.layers:
        layer[0] = x = layer[0] + x
    return x


def in_a_window(self, x):
    self.window.append(x * 2)
    if isinstance(self.window, list):
        self.window.pop(0)
    return torch.cat(list(self.window))


def swapping(self, x):
    self.front, self.back = self.back, self.front
    return self.front(x)


def behind_setattr(self, x):
    vars(self)["total"] = self.total + x
    return self.total * 1


def in_place_and_replaced(self, x):
    self.state["keys"] = self.state["keys"].add_(1) * x
    return self.state["keys"] + 0


def in_a_new_object(self, x):
    self.box = types.SimpleNamespace(total=self.box.total + x, extra=[])
    return self.box.total * 1


def in_a_cell():
    total = torch.zeros(2)

    def program(x):
        nonlocal total
        total = total + x
        return total * 1

    return program


def in_a_global():
    scope = {"total": torch.zeros(2)}
    exec("def add(x):\n global total\n total = total + x\n return total * 1\nprogram = lambda x: add(x)", scope)
    return scope["program"]


def in_a_class():
    class Shared(nn.Module):
        total = torch.zeros(2)

        def forward(self, x):
            Shared.total = Shared.total + x
            return Shared.total * 1

    return Shared()


def in_a_default():
    def add(x, state={"total": torch.zeros(2)}):  # noqa: B006, B008
        state["total"] = state["total"] + x
        return state["total"] * 1

    return lambda x: add(x)


def in_a_hook():
    layer, cache = nn.Identity(), Cache()
    layer.register_forward_hook(lambda module, inputs, output: cache(output))
    return layer


def zeros(count):
    return [torch.zeros(2) for _ in range(count)]


CARRIED = {
    "dict": lambda: Keeper(in_a_dict, state={"keys": torch.zeros(1), "name": "a"}),
    "tuple": lambda: Keeper(in_a_tuple, past=tuple(zeros(2))),
    "nested lists": lambda: Keeper(in_nested_lists, layers=[zeros(1), zeros(2)]),
    "window": lambda: Keeper(in_a_window, window=zeros(3)),
    "deque": lambda: Keeper(in_a_window, window=collections.deque(zeros(2), maxlen=2)),
    "object": lambda: Keeper(lambda self, x: self.cache(x), cache=Cache()),
    "swapped objects": lambda: Keeper(swapping, front=Cache(), back=Cache()),
    "new object": lambda: Keeper(in_a_new_object, box=types.SimpleNamespace(total=torch.zeros(2), extra=[])),
    "vars": lambda: Keeper(behind_setattr, total=torch.zeros(2)),
    "written and replaced": lambda: Keeper(in_place_and_replaced, state={"keys": torch.ones(2)}),
    "submodule": lambda: nn.Sequential(nn.Tanh(), CARRIED["dict"](), CARRIED["dict"]()),
    "callable object": Cache,
    "slots": Slotted,
    "method": lambda: Cache().__call__,
    "partial": lambda: functools.partial(Cache.__call__, Cache()),
    "cell": in_a_cell,
    "global": in_a_global,
    "class": in_a_class,
    "default": in_a_default,
    "hook": in_a_hook,
}


@pytest.mark.parametrize("make", CARRIED.values(), ids=CARRIED)
@pytest.mark.parametrize("afterwards", ["nothing", "save", "copy", "fold", "real", "fake"])
def test_tensors_in_state_are_carried_from_call_to_call(make, afterwards):
    eager, traced = make(), trace(make(), STEPS[0], strict=True)
    eager(STEPS[0])
    if afterwards in ("save", "copy"):
        original, traced = traced, (reloaded if afterwards == "save" else copy.deepcopy)(traced)
        original(STEPS[0])
    elif afterwards == "fold":
        fold_constants(traced)
    elif afterwards != "nothing":
        propagate_shapes(traced, (STEPS[0],), mode=afterwards)
    for x in STEPS[1:]:
        torch.testing.assert_close(traced(x), eager(x))


def test_the_trace_and_the_module_share_their_state():
    module = CARRIED["object"]()
    traced = trace(module, STEPS[0])
    traced(STEPS[0])
    assert len(module.cache.keys) == 5
    module.cache = Cache()
    assert torch.equal(traced(STEPS[1]), Cache()(STEPS[1]))


def test_export_refuses_state_that_it_would_lose():
    with pytest.raises(TraceError, match="Make it an argument"):
        torch.export.export(trace(CARRIED["dict"](), STEPS[0]), (STEPS[0],))


def appending(self, x):
    self.seen.append(x)
    return torch.cat(self.seen)


def counting_its_log(self, x):
    self.seen.append(None)
    return x * len(self.seen)


def starting_from_none(self, x):
    self.keys = x if self.keys is None else torch.cat([self.keys, x])
    return self.keys * 1


def starting_from_nothing(self, x):
    if not hasattr(self, "total"):
        self.total = torch.zeros(2)
    self.total += 1
    return x * self.total


def remembering_the_first(self, x):
    if "first" not in self.state:
        self.state["first"] = x * 1
    return x - self.state["first"]


def counting_in_a_dict(self, x):
    self.state["step"] = self.state.get("step", 0) + 1
    return x * self.state["step"]


def counting_in_an_object(self, x):
    self.box.step += x.size(0)
    return x * self.box.step


def summing_from_zero(self, x):
    self.state["total"] += x
    return self.state["total"] * 1


def using_a_set(self, x):
    self.seen.add(len(self.seen))
    return x * len(self.seen)


def using_an_array(self, x):
    self.array[0] += 1
    return x * float(self.array[0])


def counting_in_a_cell():
    step = 0

    def program(x):
        nonlocal step
        step += 1
        return x * step

    return program


def reading_through_a_getter(self, x):
    def previous():
        return self.keys

    keys = previous()
    return keep(self, x if keys is None else x + keys)


def keep(self, keys):
    self.keys = keys
    return keys * 1


def reordering(self, x):
    self.state.move_to_end(next(iter(self.state)))
    return x * next(iter(self.state.values()))


def counting_on_a_tensor(self, x):
    self.table.count = getattr(self.table, "count", 0) + 1
    return x * self.table.count


def summing_on_a_function():
    def program(x):
        program.total = getattr(program, "total", 0) + x
        return program.total * 1

    return program


GUARDED = {
    "getter": lambda: Keeper(reading_through_a_getter, keys=None),
    "order": lambda: Keeper(reordering, state=collections.OrderedDict(a=1, b=2)),
    "tensor's attribute": lambda: Keeper(counting_on_a_tensor, table=torch.ones(1)),
    "function's attribute": summing_on_a_function,
    "more layers": lambda: Keeper(lambda self, x: self.layers.append(nn.Tanh())(x), layers=nn.Sequential()),
    "growing list": lambda: Keeper(appending, seen=[]),
    "length": lambda: Keeper(counting_its_log, seen=[]),
    "popping": lambda: Keeper(lambda self, x: x + self.queue.pop(), queue=list(STEPS)),
    "None at first": lambda: Keeper(starting_from_none, keys=None),
    "missing at first": lambda: Keeper(starting_from_nothing),
    "first input": lambda: Keeper(remembering_the_first, state={}),
    "new counter": lambda: Keeper(counting_in_a_dict, state={}),
    "counter": lambda: Keeper(counting_in_a_dict, state={"step": 0}),
    "object's counter": lambda: Keeper(counting_in_an_object, box=types.SimpleNamespace(step=0)),
    "number at first": lambda: Keeper(summing_from_zero, state={"total": 0}),
    "one tensor twice": lambda: Keeper(in_a_tuple, past=(torch.zeros(2),) * 2),
    "set": lambda: Keeper(using_a_set, seen=set()),
    "array": lambda: Keeper(using_an_array, array=np.zeros(1)),
    "count": lambda: Keeper(lambda self, x: x * next(self.steps), steps=itertools.count()),
    "iterator": lambda: Keeper(lambda self, x: x * next(self.steps), steps=iter(STEPS)),
    "generator": lambda: Keeper(lambda self, x: x * next(self.steps), steps=(step for step in range(9))),
    "cell": counting_in_a_cell,
}


@pytest.mark.parametrize("make", GUARDED.values(), ids=GUARDED)
def test_other_state_warns_and_is_guarded(make):
    traced, said = trace_and_warnings(make(), STEPS[0])
    assert any("GuardError" in text for text in said), said
    with pytest.raises(GuardError):
        traced(STEPS[1])
    with pytest.raises(TraceError):
        trace(make(), STEPS[0], strict=True)


def test_a_trace_of_a_first_step_holds_after_a_reset():
    module = GUARDED["growing list"]()
    traced, _ = trace_and_warnings(module, STEPS[0])
    module.seen.clear()
    assert torch.equal(traced(STEPS[1]), STEPS[1])
    assert module.seen == [STEPS[1]]


def test_no_stand_in_is_left_in_state():
    module = GUARDED["object's counter"]()
    trace_and_warnings(module, STEPS[0])
    assert type(module.box.step) is int


def test_a_log_that_is_never_read_is_kept_up():
    layer, outputs, latest = nn.Tanh(), [], {}

    def hook(module, inputs, output):
        outputs.append(output)
        latest["output"] = output

    layer.register_forward_hook(hook)
    traced = trace(layer, STEPS[0], strict=True)
    results = [traced(x) for x in STEPS[1:]]
    assert outputs[1:] == results
    assert latest["output"] is results[-1]


def filling_a_table(self, x):
    if self.table is None:
        self.table = torch.arange(x.size(0), device=x.device)
    return x * self.table


def filling_a_dict(self, x):
    if "table" not in self.tables:
        self.tables["table"] = x.new_ones(2).cumsum(0)
    return x * self.tables["table"]


def showing_its_weights(self, x):
    self.weights = x.softmax(0)
    return x * self.weights


@pytest.mark.parametrize(
    "make",
    [
        lambda: Keeper(filling_a_table, table=None),
        lambda: Keeper(filling_a_dict, tables={}),
        lambda: Keeper(showing_its_weights, weights=None),
    ],
)
def test_an_attribute_that_carries_nothing_over_needs_no_guard(make):
    eager, (traced, _) = make(), trace_and_warnings(make(), STEPS[0])
    for x in STEPS:
        assert torch.equal(traced(x), eager(x))
