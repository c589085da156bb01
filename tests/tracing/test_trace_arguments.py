"""Objects, dicts and lists as arguments."""

import collections
import copy
import dataclasses
import types

import pytest
import torch
from torch.utils import _pytree as pytree

from fxlab.passes import propagate_shapes
from fxlab.tracing import GuardError, TraceWarning, trace
from tests.tracing.helpers import reloaded

pytestmark = pytest.mark.filterwarnings("error::fxlab.tracing.TraceWarning")

A, B, C = torch.tensor([1.0]), torch.tensor([10.0]), torch.tensor([100.0])


class Layer:
    def __init__(self):
        self.keys, self.length = torch.zeros(0), 0


class Cache:
    def __init__(self, layers=2):
        self.layers = [Layer() for _ in range(layers)]
        for layer in self.layers:
            layer.owner = self


def decode(x, cache):
    for layer in cache.layers:
        layer.keys = torch.cat([layer.keys, x])
        layer.length += x.size(0)
        x = x + layer.keys.sum() / layer.length
    return x, cache


def contents(cache):
    return [(layer.keys, layer.length) for layer in cache.layers]


@pytest.mark.parametrize("afterwards", [lambda traced: traced, reloaded, copy.deepcopy])
def test_an_object_is_read_and_written_on_each_call(afterwards):
    example = Cache()
    traced = afterwards(trace(decode, (A, example)))
    assert [(type(layer.length), layer.length) for layer in example.layers] == [(int, 1), (int, 1)]
    ours, eagers = Cache(), Cache()
    for x in (B, torch.ones(3), C):
        result, returned = traced(x, ours)
        assert returned is ours
        torch.testing.assert_close((result, contents(ours)), (decode(x, eagers)[0], contents(eagers)))
    with pytest.raises(GuardError, match="cache'.layers"):
        traced(A, Cache(layers=3))


@pytest.mark.parametrize("mode", ["real", "fake", "symbolic"])
def test_propagating_shapes_leaves_an_object_as_it_was(mode):
    traced, cache = trace(decode, (A, Cache())), Cache()
    _, grown = propagate_shapes(traced, (torch.ones(3), cache), mode=mode)
    assert grown.layers[0].keys.shape == (3,)
    torch.testing.assert_close(contents(cache), contents(Cache()))


def test_an_object_gets_its_own_tensors_back_even_if_the_program_fails():
    box = types.SimpleNamespace(pair=(A, 2), scale=0.5)
    pair = box.pair
    with pytest.raises(ZeroDivisionError):
        trace(lambda box: box.scale / 0, (box,))
    assert box.pair is pair
    assert type(box.scale) is float


def test_an_objects_flags_are_frozen():
    with pytest.warns(TraceWarning, match="flags and names in argument 'options'"):
        traced = trace(lambda options: A * options.scale * options.on, (types.SimpleNamespace(scale=2, on=True),))
    assert traced(types.SimpleNamespace(on=True, scale=3)) == 3
    for other in (types.SimpleNamespace(scale=2, on=False), types.SimpleNamespace(scale=2, on=True, more=1), None):
        with pytest.raises(GuardError):
            traced(other)


def test_objects_made_for_an_argument_are_new_on_each_call():
    def fill(x, cache):
        cache.layers += [Layer(), types.SimpleNamespace()]
        return x + 1, cache.layers[0]

    with pytest.warns(TraceWarning, match="changes the form of argument 'cache'.layers"):
        traced, first, second = trace(fill, (A, Cache(0))), Cache(0), Cache(0)
    assert traced(A, first)[1] is first.layers[0]
    traced(A, second)
    assert not {*map(id, first.layers)} & {*map(id, second.layers)}


def test_fields_come_and_go():
    @dataclasses.dataclass
    class Record:
        old: torch.Tensor

    def move(record):
        record.new = record.old * 2
        del record.old
        return record.new + 1

    record = Record(B)
    assert trace(move, (Record(A),))(record) == 21
    assert vars(record) == {"new": 20}


def test_the_example_run_replaces_entries_but_keeps_a_dicts_form():
    def add(x, state):
        state["total"], state["rows"] = state["total"] + x, state["rows"] + x.size(0)
        return state["total"] * 1

    state, batch = {"total": A, "rows": 0}, {"x": A, "labels": B}
    assert trace(add, (B, state))(C, state) == 111
    assert (type(state["rows"]), state["rows"]) == (int, 2)
    assert trace(lambda batch: batch.pop("labels") - batch["x"], (batch,))(batch) == 9


def test_a_deque_slides():
    def slide(x, window):
        window.append(x)
        return torch.cat(list(window))

    traced, window = trace(slide, (A, collections.deque([A, A], 2))), collections.deque([A, B], 2)
    assert [traced(x, window).tolist() for x in (C, A)] == [[10, 100], [100, 1]]


def test_whether_two_containers_are_one_is_guarded():
    def write_then_read(first, second):
        first[0] = first[0] + 1
        return second[0] * 1

    shared = [A]
    together, apart = trace(write_then_read, (shared, shared)), trace(write_then_read, ([A], [A]))
    assert (together(*[[B]] * 2), apart([B], [B])) == (11, 10)
    for traced, args in [(together, ([B], [B])), (apart, [[B]] * 2)]:
        with pytest.raises(GuardError):
            traced(*args)


@pytest.mark.parametrize(
    "function",
    [
        lambda d: d["a"] - d["b"],
        lambda d: (lambda inner: inner.get("a") - len(inner) * ("b" in inner))(d),
        lambda d: d.setdefault("c", d["a"] - d.pop("b")),
    ],
)
def test_a_dict_may_come_in_another_order(function):
    traced, ours, eagers = trace(function, ({"a": A, "b": B},)), {"b": A, "a": C}, {"b": A, "a": C}
    assert traced(ours) == function(eagers)
    assert list(ours.items()) == list(eagers.items())
    with pytest.raises(GuardError):
        traced({"a": A, "z": B})


@pytest.mark.parametrize(
    "function",
    [
        lambda d: torch.cat(list(d.values())),
        lambda d: torch.cat([d[key] for key in d]),
        lambda d: torch.cat(list({**d}.values())),
        lambda d: torch.cat(list(copy.copy(d).values())),
        lambda d: torch.cat(pytree.tree_leaves(d)),
        lambda d: d.popitem()[1] * 1,
    ],
)
def test_a_dicts_order_is_guarded_if_the_program_may_depend_on_it(function):
    traced = trace(function, ({"a": A, "b": B},))
    assert torch.equal(traced({"a": C, "b": A}), function({"a": C, "b": A}))
    with pytest.raises(GuardError):
        traced({"b": A, "a": C})
