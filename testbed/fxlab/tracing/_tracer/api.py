"""`trace`, and the helpers that a traced program may call. Outside a trace the helpers do nothing."""

import functools
import logging
import random
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

import torch
from torch import fx, nn

from fxlab._checked import CallCheck
from fxlab.tracing._tracer import _compat, hooks, runtime
from fxlab.tracing._tracer.arguments import Arguments
from fxlab.tracing._tracer.calls import Calls
from fxlab.tracing._tracer.errors import TraceError, TraceWarning
from fxlab.tracing._tracer.frozen import frozen_values
from fxlab.tracing._tracer.inputs import ExampleArguments
from fxlab.tracing._tracer.native import NativeCalls
from fxlab.tracing._tracer.outplace import make_outplace
from fxlab.tracing._tracer.reach import Reach
from fxlab.tracing._tracer.recorder import Recorder, Unrecorded, current, log
from fxlab.tracing._tracer.snapshot import Snapshot
from fxlab.tracing._tracer.source import Locator
from fxlab.tracing._tracer.stand_ins import STAND_INS, plain, tensors
from fxlab.tracing._tracer.state import RANDOM_NUMBERS, State

Value = TypeVar("Value")

_ABANDONED = (
    "The program made a tensor read here out of the tracer's sight, or replaced it, so the graph raises GuardError. "
    "Keep state in a module's attribute, or update it in place"
)
_HIDDEN_WRITE = (
    "A tensor from this line was written to by code that calls no torch operator, so the graph can't repeat the write. "
    "Wrap that code in torch.library.custom_op or an autograd.Function"
)


def trace(
    fn_or_module: Callable[..., Any],
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    strict: bool = False,
    force_outplace: bool = False,
) -> fx.GraphModule:
    """Runs a function or module once on example arguments, and returns the graph of what it did.

    Sizes and `item()` values stay dynamic. Whatever has to be frozen gives a `TraceWarning`, and the graph raises
    `GuardError` on inputs that change it. The result shares the original's parameters and buffers.

    Args:
        args: the positional examples, as a tuple or list. A lone tensor needs no tuple.
        kwargs: the keyword examples, in any order.
        strict: raise `TraceError` in place of any `TraceWarning`.
        force_outplace: record in-place operators as out-of-place ones, wherever nothing else can see the write.
    """
    if not callable(fn_or_module):
        raise TypeError(f"trace needs a function or a module, not {type(fn_or_module).__name__}")
    if isinstance(args, torch.Tensor):
        args = (args,)
    if not isinstance(args, (tuple, list)):
        raise TypeError(f"args must be a tuple of example arguments, not {type(args).__name__}; keywords go in kwargs")
    if kwargs is not None and not (isinstance(kwargs, Mapping) and all(isinstance(key, str) for key in kwargs)):
        raise TypeError("kwargs must map argument names to examples")

    owner = getattr(fn_or_module, "__self__", fn_or_module)
    outer = current.recorder
    with hooks.installed(), outer.suspended() if outer else nullcontext():
        recorder = current.recorder = Recorder(
            owner if isinstance(owner, nn.Module) else None, Locator(sys._getframe(1))
        )
        recorder.views = set() if force_outplace else None
        try:
            checks = _run(recorder, fn_or_module, tuple(args), dict(kwargs or {}))
        finally:
            current.recorder = outer
            recorder.close()
        _report(recorder, strict=strict)
        graph = recorder.top.graph
        recorder.drop_unused(graph)
        recorder.mark_replaced()
        if recorder.views is not None:
            make_outplace(graph, recorder.views)
        for node in graph.nodes if log.isEnabledFor(logging.DEBUG) else ():
            log.debug("recorded %s", node.format_node())
        return recorder.attributes.build(graph, checks)


def _run(recorder: Recorder, program: Callable[..., Any], args: tuple, kwargs: dict[str, Any]) -> tuple[CallCheck, ...]:
    snapshot = Snapshot(program)
    recorder.older = snapshot.seen
    arguments = Arguments(recorder, snapshot)
    try:
        inputs = ExampleArguments(
            recorder, arguments, program.forward if isinstance(program, nn.Module) else program, args, kwargs
        )
        recorder.last_input = next(iter(reversed(recorder.top.graph.nodes)), recorder.last_input)
        reach = Reach(snapshot.entry, snapshot.seen.values())
        hooks.installed.add_probes({*reach.functions, *snapshot.functions.values()})
        random_states = _random_states()
        result = _call(recorder, program, inputs)
        recorder.exposed.review_all()
        recorder.refusals += [(line, _HIDDEN_WRITE) for line in recorder.exposed.written]
        arguments.share()
        state = State(recorder, snapshot)
        state.record()
        arguments.write_back()
        output = recorder.argument(result)
        del result  # a tensor that only it holds is abandoned
        _review_python_state(recorder, random_states)
        recorder.emit("output", "output", (output,))
        state.rewire()
        arguments.guard_orders()
        return frozen_values(recorder, snapshot, state, reach)
    finally:
        arguments.restore()


def _call(recorder: Recorder, program: Callable[..., Any], inputs: ExampleArguments) -> Any:
    calls = Calls(recorder, NativeCalls(recorder))
    with recorder.cleanup, calls, _compat.dispatch_mode(calls.native):
        recorder.cleanup.enter_context(_compat.without_compiler())
        recorder.recording = recorder.is_running = True
        try:
            result = program(*inputs.args, **inputs.kwargs)
        finally:
            recorder.recording = recorder.is_running = False
    if result is None or (type(result) in (tuple, list, dict) and not result):
        name = getattr(program, "__qualname__", type(program).__name__)
        raise TraceError(f"{name} returned {result!r}, so the graph would have no output. Return what it computes")
    return result


def _review_python_state(recorder: Recorder, random_states: list[Any]) -> None:
    """Looks for what the run changed outside the graph, which eager's next call would see."""
    if any(before != after for before, after in zip(random_states, _random_states())):
        recorder.warn(RANDOM_NUMBERS)
    for target, line in recorder.outside_tensors.items():
        if recorder.attributes.is_abandoned(target):
            recorder.warnings[line, _ABANDONED] = None
            recorder.call(runtime.guard, "another", "one", f"{line}: a tensor from out of the tracer's sight")
    for (_, name), (module, before) in recorder.python_state.items():
        after = plain(getattr(module, name, None))
        if after != before and recorder.locator.program_reads(name):
            # The graph holds for a state that the module has left, so this guard fails on every call.
            recorder.call(runtime.guard, repr(after), repr(before), f"attribute {name!r}, which the program changes,")


def _random_states() -> list[Any]:
    states: list[Any] = [random.getstate()]
    if (numpy_random := sys.modules.get("numpy.random")) is not None:
        state = numpy_random.get_state(legacy=False)["state"]
        states.append([value.tobytes() if hasattr(value, "tobytes") else value for value in state.values()])
    return states


def _report(recorder: Recorder, *, strict: bool) -> None:
    """Speaks only after the run, where the program's own `except` and warning filters can't swallow it."""
    for line, message in recorder.refusals:
        raise TraceError(f"{message}.\n{line.stack_trace.rstrip()}")
    texts = {(line, f"{message}.\n{line.stack_trace.rstrip()}"): None for line, message in recorder.warnings}
    if strict and texts:
        raise TraceError("strict=True allows nothing to be frozen.\n" + "\n".join(text for _, text in texts))
    for line, text in texts:
        warnings.warn_explicit(text, TraceWarning, line.file, line.number)


def is_tracing() -> bool:
    """Whether this thread's operators are being recorded."""
    return current.recorder is not None and current.recorder.recording


@contextmanager
def scope(name: str) -> Iterator[None]:
    """Adds `name` to `meta["scope"]` of the nodes recorded in this block."""
    recorder = current.recorder
    if recorder is None:
        yield
        return
    before = recorder.scope
    recorder.scope = f"{before}/{name}" if before else name
    try:
        yield
    finally:
        recorder.scope = before


@contextmanager
def paused() -> Iterator[None]:
    """Keeps this block out of the graph. Reading values here, to log them for example, freezes nothing."""
    recorder = current.recorder
    if recorder is None or not recorder.recording:
        yield
        return
    with recorder.suspended(functools.partial(_note_unrecorded, recorder)):
        yield


def _note_unrecorded(recorder: Recorder, arguments: list[Any], result: Any) -> None:
    """Remembers what a paused call's tensors were made from, in case the graph comes to use them."""
    results = tensors(result)
    if not results:
        return
    origins: dict[fx.Node, Any] = {}
    for value in arguments:
        source = recorder.source_of(value)
        if isinstance(source, Unrecorded):
            origins |= source.origins
        elif source is not None or recorder.attributes.names_of(value):
            origins[recorder.argument(value)] = (
                value.detach().clone() if isinstance(value, torch.Tensor) else plain(value)
            )
    for tensor in results:
        source = recorder.source_of(tensor)
        if isinstance(source, Unrecorded) or (source is None and all(tensor is not value for value in arguments)):
            recorder.bind(tensor, Unrecorded(origins))


def named(value: Value, name: str) -> Value:
    """Names the node that computes a tensor or a traced number, and returns the value."""
    if is_tracing() and (type(value) in STAND_INS or isinstance(value, torch.Tensor)):
        node = Trace(current.recorder).node_of(value)  # type: ignore[arg-type]
        if node.op != "placeholder":  # an argument keeps its name
            current.recorder.rename(node, name)  # type: ignore[union-attr]
    return value


class Trace:
    """A running trace, as `current_trace` gives it."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    @property
    def graph(self) -> fx.Graph:
        """The graph so far. Inside a `torch.cond` branch, that branch's."""
        return self._recorder.region.graph

    @property
    def scope(self) -> str:
        """The running modules' paths and `scope` names, outermost first, joined by slashes."""
        return self._recorder.scope

    def node_of(self, value: Any) -> fx.Node:
        """The node that computes a tensor or a traced number."""
        if type(value) not in STAND_INS and not isinstance(value, torch.Tensor):
            raise TypeError(f"Only tensors and numbers read from them have nodes, not {type(value).__name__}")
        with self._recorder.suspended():
            return self._recorder.region.capture(self._recorder.argument(value))

    def set_node(self, tensor: torch.Tensor, node: fx.Node) -> None:
        """Makes later uses of `tensor` read `node`."""
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(f"set_node needs a tensor, not {type(tensor).__name__}")
        if not isinstance(node, fx.Node) or node.graph is not self.graph:
            raise ValueError(f"{node!r} is not a node of the graph being traced")
        if "scope" not in node.meta:
            self._recorder.annotate(node)
        self._recorder.bind(tensor, node)


def current_trace() -> Trace | None:
    """This thread's running trace, paused or not."""
    return None if current.recorder is None else Trace(current.recorder)
