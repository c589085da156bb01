"""What no torch mode sees: `is`, `type()`, torch's settings, text made from a tensor, and other threads."""

import argparse
import dis
import logging
import queue
import textwrap
import threading
import tokenize
import types
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import _check as require
from torch import is_grad_enabled as records_history
from torch import nn

from fxlab.passes import fold_constants
from fxlab.tracing import GuardError, TraceError, paused, trace
from fxlab.tracing._tracer import bytecode, snapshot
from tests.tracing.helpers import quiet_trace, reloaded

X = torch.arange(3.0)


def is_count(value):
    return type(value) is int


@pytest.mark.parametrize(
    "test",
    [
        lambda x, n: type(n) is float,
        lambda x, n: type(x.size(0)) in (int, float),
        lambda x, n: is_count(x.numel()),
        lambda x, n: type(x.shape) is torch.Size,
        lambda x, n: type(x.split(1)) is tuple,
        lambda x, n: {bool: True}.get(type(n > 0)),
        lambda x, n: all(type(size).__name__ == "int" for size in x.shape),
        lambda x, n: x.size(0) is not False and isinstance(int, type) and type("Made", (), {}).__module__ == __name__,
    ],
)
def test_a_type_test_sees_what_eager_sees_and_freezes_nothing(test):
    def program(x, n):
        return x * n if test(x, n) else x + n

    code = test.__code__
    assert trace(program, (X, 3.0), strict=True)(torch.ones(5), 4.0).tolist() == [4] * 5
    assert test.__code__ is code


def test_a_type_test_in_an_installed_library_is_seen(monkeypatch):
    library = types.ModuleType("library")
    source = "def helper(n): return type(n) is int\ndef scale(x, n): return x * n if helper(n) else x"
    exec(compile(source, snapshot._INSTALLED[1] + "library.py", "exec"), vars(library))
    monkeypatch.setitem(globals(), "library", library)
    assert trace(eval("lambda x: library.scale(x, x.size(0))"), X)(X).tolist() == [0, 3, 6]


def matching(x, y):
    match x.size(0) > 2:
        case True:
            return True


STRIDED = torch.arange(6.0)[::2]


@pytest.mark.parametrize(
    ("test", "same", "other"),
    [
        (lambda x, y: (x > 0).any().item() is True, (X, X), (-X, X)),
        (lambda x, y: (x.size(0) < 3) is not True, (X, X), (X[:2], X)),
        (matching, (X, X), (X[:2], X)),
        (lambda x, y: x is y, (X, X), (X, X.clone())),
        (lambda x, y: x is not y, (X, X.clone()), (X, X)),
        (lambda x, y: x.contiguous() is x, (X, X), (STRIDED, X)),
        (lambda x, y: x is X, (X, X), (X.clone(), X)),
    ],
)
def test_an_identity_test_is_answered_as_in_eager_and_guarded(test, same, other):
    traced = quiet_trace(lambda x, y: x * 2 if test(x, y) else x * 3, same)
    assert torch.equal(traced(*same), X * 2)
    with pytest.raises(GuardError):
        traced(*other)


def test_a_container_argument_keeps_its_type_and_identity():
    default = {"a": 1.0, "b": 2.0}
    traced = quiet_trace(lambda x, d: x * d["b"] if type(d) is dict and d is default else x, (X, default))
    assert torch.equal(traced(X, default), X * 2)
    with pytest.raises(GuardError):
        traced(X, dict(default))


def listing(code, skipped=()):
    """Each instruction with its position and the index of its jump's target, and then the handlers."""
    instructions = [each for each in dis.get_instructions(code) if each.opname not in ("EXTENDED_ARG", *skipped)]

    def index(offset):
        return sum(each.offset < offset for each in instructions)

    steps = [(i.opname, i.positions, index(i.argval) if i.opcode in dis.hasjrel else i.arg) for i in instructions]
    return steps, [(*map(index, entry[:3]), *entry[3:]) for entry in dis.Bytecode(code).exception_entries]


@pytest.mark.parametrize(
    "function", [argparse.ArgumentParser._parse_known_args, tokenize.detect_encoding, textwrap.dedent]
)
def test_edited_code_keeps_its_jumps_handlers_and_positions(function):
    def pad(instruction, _):
        return [("NOP", 0)] * 9 + [bytecode.KEEP] if instruction.opname.startswith("LOAD_FAST") else None

    code = bytecode.edited(function.__code__, pad)
    assert len(code.co_code) > len(function.__code__.co_code)
    assert listing(code, ["NOP"]) == listing(function.__code__, ["NOP"])


@pytest.mark.parametrize(
    ("test", "surroundings"),
    [
        (lambda: torch.is_grad_enabled(), torch.no_grad),
        (lambda: records_history(), torch.no_grad),
        (lambda: not torch.is_inference_mode_enabled(), torch.inference_mode),
        (lambda: not torch.is_autocast_enabled("cpu"), lambda: torch.autocast("cpu")),
    ],
)
def test_a_setting_that_the_program_reads_is_guarded(test, surroundings):
    traced = trace(lambda x: x * 2 if test() else x * 3, X, strict=True)
    fold_constants(traced)
    for each in (traced, reloaded(traced), torch.compile(traced, backend="eager")):
        assert torch.equal(each(X), X * 2)
    with surroundings(), pytest.raises(GuardError, match=r"torch\.is_\w+\(\) was"):
        traced(X)


def test_a_setting_that_the_program_makes_or_skips_binds_no_caller():
    def program(x):
        if x.dim() > 5 and torch.is_grad_enabled():
            return x
        with torch.no_grad():
            return x * torch.is_grad_enabled()

    traced = trace(program, X)
    with torch.no_grad():
        assert not traced(X).any()


@pytest.mark.parametrize("mode", [torch.autocast("cpu", dtype=torch.bfloat16), torch.inference_mode()])
def test_a_mode_works_as_a_decorator(mode):
    square, x = mode(lambda x: x @ x), torch.ones(2, 2)
    torch.testing.assert_close(trace(square, x, strict=True)(x * 2), square(x * 2))


@pytest.mark.parametrize("text", [str, lambda x: f"{x.sum():.1f}", lambda x: repr([x])])
def test_text_made_from_a_tensor_is_guarded(text):
    traced = quiet_trace(lambda x: x * len(text(x)), X)
    assert torch.equal(traced(X), X * len(text(X)))
    with pytest.raises(GuardError, match="text was made from"):
        traced(X * 100)


def test_printing_and_logging_freeze_nothing(caplog):
    def program(x):
        print("x is", x, f"{x.sum():.1f}")
        logging.getLogger("model").warning("x is %s", x)
        return x + 1

    assert trace(program, X, strict=True)(torch.ones(1)) == 2
    assert "tensor([0., 1., 2.])" in caplog.text


def in_a_pool(task):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(task).result()


def in_a_thread(task):
    (thread := threading.Thread(target=task)).start()
    thread.join()
    return 1


@pytest.mark.parametrize("elsewhere", [in_a_pool, in_a_thread])
def test_another_threads_work_on_the_programs_tensors_is_refused(elsewhere):
    with pytest.raises(TraceError, match="A thread that got its work from this line"):
        trace(lambda x: x * elsewhere(lambda: x.add_(1).sum().item()), X.clone())

    def logs(x):
        with paused():
            elsewhere(x.sum)
        return x * elsewhere(lambda: 1)

    assert trace(logs, X, strict=True)(X + 1).tolist() == [1, 2, 3]


def test_a_tensor_from_a_thread_that_was_already_running_makes_the_trace_raise():
    tasks, results = queue.Queue(), queue.Queue()
    (worker := threading.Thread(target=lambda: results.put(tasks.get() * 2))).start()

    def program(x):
        tasks.put(x)
        worker.join()
        return results.get()

    with pytest.raises(GuardError, match="out of the tracer's sight"):
        quiet_trace(program, X)(X + 1)


@pytest.mark.parametrize(
    "check",
    [
        lambda x: require(x.size(0) >= 2),
        lambda x: require((x >= 0).sum().item() > 1),
        lambda x: require(x.size(0) * 2 >= x.size(0) + 2),
        lambda x: require(len(x) >= 2),
        lambda x: torch._check_value(x.numel() != 1),
        lambda x: torch._check_is_size(x.size(0) - 2),
        lambda x: torch._check_tensor_all(x.sum() > 0),
        lambda x: torch._assert(x.size(0) > 1, "too short"),
    ],
)
def test_every_check_is_kept_under_any_name(check):
    traced = quiet_trace(lambda x: [check(x), x + 1][1], X)
    traced.graph.eliminate_dead_code()
    fold_constants(traced)
    assert torch.equal(traced(X), X + 1)
    with pytest.raises((RuntimeError, ValueError, AssertionError)):
        reloaded(traced)(X[:1])


def test_a_check_that_cannot_fail_is_still_a_node():
    traced = trace(lambda x: [require(x.size(0) >= 0), require(x.size(0) == x.size(0)), x][2], X)
    assert [getattr(node.target, "__name__", "") for node in traced.graph.nodes].count("check") == 2


def test_a_guard_on_a_data_dependent_size_survives_compilation():
    traced = quiet_trace(lambda x: x * len(x[x > 0]), X)
    compiled = torch.compile(traced, backend="aot_eager", fullgraph=True)
    assert torch.equal(compiled(X), X * 2)
    with pytest.raises(RuntimeError):
        compiled(X + 1)


class Named(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, 4), nn.Tanh())

    def activate(self, x):
        return x.relu()

    def forward(self, x):
        hidden = self.layers(x)
        left, right = hidden.chunk(2)
        width = left.size(0) * 2
        operator = self.activate(left + right)
        return operator * width


def test_nodes_are_named_after_variables_and_hold_the_whole_stack(caplog):
    net = Named()
    with caplog.at_level(logging.DEBUG, "fxlab.tracing"):
        traced = trace(net, X)
    nodes = {node.name: node for node in traced.graph.nodes}
    assert {"linear", "hidden", "left", "right", "width", "add", "operator"} <= nodes.keys()
    assert torch.equal(traced(X), net(X))
    lines = [line.strip() for line in nodes["operator"].stack_trace.splitlines()[1::2]]
    assert lines == ["operator = self.activate(left + right)", "return x.relu()"]
    assert nodes["linear"].stack_trace.splitlines()[1].strip() == "hidden = self.layers(x)"
    assert any(message.startswith("recorded %hidden") for message in caplog.messages)
