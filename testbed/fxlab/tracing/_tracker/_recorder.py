"""The tracker's state: a stack of open scopes on each thread, and the scope of every autograd node."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

from torch import nn
from torch.compiler import is_dynamo_compiling

from fxlab.tracing._tracker import _direct
from fxlab.tracing._tracker._compat import NO_BACKWARD, next_node_number, running_backward, running_node
from fxlab.tracing._tracker._graph import history, is_accumulator, producers
from fxlab.tracing._tracker._names import GLOBAL, Names, Record, Scope
from fxlab.tracing._tracker._timeline import Timeline

# An open scope; the backward pass it was opened in; and, if a module call opened it, the Python frame of that call,
# the module's record and the first node number. A plain tuple, because one is made for every module call.
_Open = tuple[Scope, int, FrameType | None, Record | None, int]
_MODULE_FIELDS = frozenset(vars(nn.Module()))


class _Thread:
    """Each thread numbers its nodes from zero, so only one can have the timeline. The others label their nodes."""

    __slots__ = ("runs_own_graph", "stack", "timeline")

    def __init__(self) -> None:
        self.stack: list[_Open] = [(GLOBAL, NO_BACKWARD, None, None, 0)]
        self.timeline: Timeline | None = None
        self.runs_own_graph = False

    def close_down_to(self, depth: int) -> None:
        del self.stack[depth:]
        if self.timeline is not None:
            self.timeline.mark(next_node_number(), self.stack[-1][0])
            self.timeline.finish_stretch()

    def innermost(self, frame: FrameType | None) -> _Open:
        """The innermost scope open at `frame`. No hook runs on KeyboardInterrupt, so dead calls are closed here."""
        top = self.stack[-1]
        call, ancestor = top[2], frame
        if call is None:
            return top
        while ancestor is not None:
            if ancestor is call:
                return top
            ancestor = ancestor.f_back
        self.close_down_to(len(self.stack) - 1)
        return self.innermost(frame)


class _Threads(threading.local):
    def __init__(self) -> None:
        self.current = _Thread()


class EventRecorder:
    def __init__(self) -> None:
        self._names = Names()
        self._threads = _Threads()
        self._timeline = self._threads.current.timeline = Timeline()
        self._label = object()  # our key in a node's metadata
        self._has_labels = False
        self.sees_direct_calls = False
        self._backward_callers: list[Scope] = []

    def scope(self) -> Scope:
        """The modules that whatever is running now is charged to."""
        thread = self._threads.current
        scope, opened_in, *_ = thread.innermost(sys._getframe())
        backward = running_backward()
        if backward == opened_in or (node := running_node()) is None:
            return scope
        if len(thread.stack) == 1:  # one of the engine's device threads, working for whoever called backward
            scope = scope.union(*self._backward_callers[-1:])
        if is_accumulator(node):
            return scope | self._names.scope_of_leaf(getattr(node, "variable", None), backward)
        if self._has_labels and self._label in node.metadata:
            return scope | node.metadata[self._label]
        return scope if thread.runs_own_graph else scope | self._timeline.scope_at(node._sequence_nr())

    def reset(self) -> None:
        """Close this thread's scopes. What is known of existing graphs stays."""
        self._threads.current.close_down_to(1)

    def enter_module(self, module: nn.Module, args: Any) -> None:
        if is_dynamo_compiling():
            return
        thread, frame = self._threads.current, sys._getframe(1)
        outer, opened_in, _, caller, _ = thread.innermost(frame)
        backward = running_backward()
        if backward != opened_in:
            outer = self.scope()
        record = self._names.records.get(id(module))
        if record is None or record.outdated:
            record = self._names.learn(module, caller, outermost=len(outer) == 1)
            classes, self._names.classes = self._names.classes, set()
            if any(map(_direct.methods_call_forward, classes)):  # type: ignore[arg-type]
                self.see_direct_calls()
        last_outer, scope = record.last_call
        if last_outer is not outer:
            scope = self._names.scope_inside(outer, record)
        number = next_node_number()
        thread.stack.append((scope, backward, frame, record, number))
        if thread.timeline is not None:
            thread.timeline.mark(number, scope)
        elif backward == NO_BACKWARD:
            thread.runs_own_graph = True

    def leave_module(self, module: nn.Module, args: Any, output: Any) -> None:
        if is_dynamo_compiling():
            return
        thread, frame = self._threads.current, sys._getframe(1)
        stack = thread.stack
        if stack[-1][2] is not frame and thread.innermost(frame)[2] is not frame:
            return  # the call raised, and is closed by now; or it began before the tracker did
        scope, _, _, _, first = stack.pop()
        if thread.timeline is not None:
            thread.timeline.mark(next_node_number(), stack[-1][0])
            if len(stack) == 1:
                thread.timeline.finish_stretch()
        else:
            stored = [value for name, value in vars(module).items() if name not in _MODULE_FIELDS]
            self._label_new_nodes((output, stored), first, set(producers(args)), scope)

    def see_direct_calls(self) -> None:
        self.sees_direct_calls = True
        _direct.listen(self.around_forward)

    def around_forward(self, module: nn.Module, args: Any, call: Callable[[], Any]) -> Any:
        record = self._threads.current.innermost(sys._getframe())[3]
        if record is not None and record.module() is module:  # the hooks have seen this call
            return call()
        self.enter_module(module, args)
        output = None
        try:
            output = call()
            return output
        finally:
            self.leave_module(module, args, output)

    def _label_new_nodes(self, values: Any, first: int, older: set[Any], scope: Scope) -> None:
        """Label the nodes behind `values` that this thread has made since number `first`."""
        self._has_labels = True
        numbers, timeline = range(first, next_node_number()), self._threads.current.timeline
        for node in history(values, lambda node: node._sequence_nr() in numbers and node not in older):
            called_inside = GLOBAL if timeline is None else timeline.scope_at(node._sequence_nr())
            node.metadata.setdefault(self._label, scope | called_inside)

    @contextmanager
    def _opened(self, scope: Scope) -> Iterator[None]:
        thread = self._threads.current
        scope |= thread.innermost(sys._getframe())[0]
        depth = len(thread.stack)
        thread.stack.append((scope, running_backward(), None, None, 0))
        if thread.timeline is not None:
            thread.timeline.mark(next_node_number(), scope)
            thread.timeline.finish_stretch()  # a training loop inside one module call repeats from here
        try:
            yield
        finally:
            thread.close_down_to(depth)

    def wrap_recomputation(self, recompute: Callable[..., Any]) -> Callable[..., Any]:
        """A checkpoint is recomputed in the scope that made it, whichever of its nodes asks first."""
        scope = self.scope()

        def recompute_in_scope(*args: Any, **kwargs: Any) -> Any:
            with self._opened(scope):
                return recompute(*args, **kwargs)

        return recompute_in_scope

    @contextmanager
    def around_backward(self, roots: Sequence[Any], create_graph: bool) -> Iterator[None]:
        """A backward pass stays inside its caller: a module's forward, or the node of a reentrant checkpoint."""
        thread, scope = self._threads.current, self.scope()
        with self._opened(scope), ExitStack() as undo:
            self._backward_callers.append(scope)
            undo.callback(self._backward_callers.remove, scope)
            if thread.timeline is None and running_backward() != NO_BACKWARD:
                undo.callback(setattr, thread, "runs_own_graph", thread.runs_own_graph)
                thread.runs_own_graph = True
            if create_graph:
                nodes = set(history(roots, lambda node: not is_accumulator(node)))
                for node in nodes:
                    self._pass_scope_on(node, nodes, undo)
            yield

    def _pass_scope_on(self, node: Any, older: set[Any], undo: ExitStack) -> None:
        """The nodes that `node` makes while it runs, for a higher derivative, belong where it does."""
        first = 0

        def before(_: Any) -> None:
            nonlocal first
            first = next_node_number()

        def after(results: Any, _: Any) -> None:
            self._label_new_nodes(results, first, older, self.scope())

        undo.enter_context(node.register_prehook(before))
        undo.enter_context(node.register_hook(after))
