"""Running passes inside a host, whose graphs exist only while it compiles."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import fx
from torch._dynamo.exc import BackendCompilerFailed
from torch._dynamo.utils import counters
from torch._subclasses.fake_tensor import unset_fake_temporarily

from fxlab.errors import UsageError
from fxlab.irs.ir import Captured
from fxlab.irs.staging import Stage
from fxlab.judge.verdict import Status, Stop
from fxlab.oracles.exceptions import gist
from fxlab.oracles.observation import Runnable, observe
from fxlab.oracles.registered import of_graph
from fxlab.oracles.state import slots
from fxlab.oracles.table import graph_checks, graph_tests
from fxlab.timing import timed


def _copy_of(gm: fx.GraphModule) -> fx.GraphModule:
    """It shares the module's attributes and the nodes' fake tensors."""
    return fx.GraphModule(gm, copy.deepcopy(gm.graph))


@contextmanager
def _as_capture(context: Callable[[], AbstractContextManager[Any]]) -> Iterator[None]:
    with timed("capture"), context():
        yield


class Hosting:
    def __init__(self, variant: Any) -> None:
        """`variant` is the `Variant` that owns this."""
        self.variant, self.ir = variant, variant.case.ir
        self.graph_before: fx.GraphModule | None = None  # the last that the pass changed, for a finding to show
        if variant.case.spoilt and isinstance(self.ir, Stage):  # no compiler can lower the function that spoils it
            self.ir = self.ir.without("lowering")
        self.builds_on_aot_autograd = False  # the pass is a backend that calls it
        self._stop: BaseException | None = None
        self._stopped_in_training = False
        self._failures: dict[bool, Exception] = {}  # of the host's, by grad mode
        self._mode: Any = nullcontext()
        self._fake_mode: Any = None

    def as_the_host_calls(self) -> AbstractContextManager[Any]:
        """For the pass itself. The testbed's work around it needs real tensors."""
        return self._fake_mode or nullcontext()

    @contextmanager
    def _watching(self, mode: Any) -> Iterator[None]:
        self._mode = mode
        try:
            with mode:
                yield
        finally:
            self._mode = nullcontext()

    def _call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Dynamo stops compiling under a dispatch mode, so the mode is left here, and entered around each graph."""
        if failure := self._stop or self._failures.get(torch.is_grad_enabled()):
            raise failure
        self._mode.__exit__(None, None, None)
        try:
            return function(*args, **kwargs)
        except BackendCompilerFailed as error:
            # Every later call would take as long to fail in the same way.
            failure = self._failures[torch.is_grad_enabled()] = error.inner_exception
        finally:
            self._mode.__enter__()
        raise failure

    def _watched(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def watched(*args: Any) -> Any:
            with self._mode:
                return function(*args)

        return function if self.variant.opaque and not isinstance(self.ir, Stage) else watched

    def _visit_stage(self, visit: Callable[[], Any], gm: fx.GraphModule) -> Any:
        """What concerns the graph alone is settled now, since the host goes on to edit it."""
        variant = self.variant
        held = {name: test for name, test in graph_tests(variant.case.oracles).items() if not test(gm)}
        shown, changed_before, variant.changed = (variant.code_before, variant.target), variant.changed, False
        given = None
        if variant.case.explain and not variant.pipeline.setup:
            with suppress(Exception):
                given = _copy_of(gm)
        try:
            result = visit()
        finally:
            changed_now, variant.changed = variant.changed, variant.changed or changed_before
            self.graph_before = given if changed_now or not changed_before else self.graph_before
        if variant.opaque and self.ir.gives == "graph":
            raise UsageError(f"a pass on {self.ir.name} must edit or return the graph; a backend's IR is dynamo")
        for check in graph_checks(variant.case.oracles & {"idempotence"}):
            for mismatch in check(variant):
                variant.trial.note(mismatch)
        for name, test in held.items() if changed_now else ():
            if problem := test(result):
                variant.trial.note(of_graph(name, test, problem))
        if changed_before and not changed_now:
            variant.code_before, variant.target = shown
        elif variant.case.explain and isinstance(result, fx.GraphModule):
            with suppress(Exception):  # a graph too broken to be copied is shown as the host leaves it
                variant.target = _copy_of(result)
        return result

    def _backend(self, net: torch.nn.Module, state: Any, gm: fx.GraphModule, inputs: Sequence[Any]) -> Any:
        visit = partial(self.variant.visit, Captured(net, gm, inputs), state)
        compilations = counters["aot_autograd"]["total"]
        try:
            with timed("testbed"), unset_fake_temporarily() as self._fake_mode:
                return self._visit_stage(visit, gm) if isinstance(self.ir, Stage) else visit()
        except (Stop, UsageError) as stop:
            # The host would wrap it in an exception of its own, or suppress it.
            if self._stop is None:
                self._stop, self._stopped_in_training = stop, torch.is_grad_enabled()
            raise
        finally:
            self._fake_mode = None
            called_it = counters["aot_autograd"]["total"] > compilations
            self.builds_on_aot_autograd |= called_it and not self.variant.pipeline.owns_aot_autograd

    def _compile(self, runnable: Runnable, gradients: bool) -> Exception | None:
        """Makes the example's call, so that the pass meets its graphs."""
        trial = self.variant.trial
        capturing = replace(runnable, context=partial(_as_capture, runnable.context))
        (seen,) = observe(capturing, trial.probes([trial.case.example]), gradients)
        self.check_stopped()
        return seen.error

    def _modes(self) -> list[bool]:
        """Whether each compilation is for training. A pass on a stage may match only what autograd adds."""
        trains = isinstance(self.ir, Stage) and "gradients" in self.variant.case.oracles
        return [False] * self.judges_outputs + [True] * trains

    def _sketched(self) -> Runnable:
        variant, case, trial = self.variant, self.variant.case, self.variant.trial
        net = trial.graph() if self.ir.torch_level else trial.module()
        state = slots(net, "net")
        host = self.ir.route(net, trial.inputs, partial(self._backend, net, state), self._watched)
        runnable = Runnable(partial(self._call, host), state, watch=self._watching)
        # Programs take the modes in turn. One that fires is run in all of them.
        modes = self._modes()
        with trial.capturing(), runnable.restored():
            host.prepare(bool(modes) and modes[case.seed % len(modes)])
        if variant.pipeline.forms and not (variant.fired or variant.opaque):
            raise Stop(Status.PASSED)
        return runnable

    def _compiled(self, backend: Callable[..., Any] | None = None) -> Runnable:
        net = self.variant.trial.module()
        state = slots(net, "net")
        backend = backend or partial(self._backend, net, state)
        with self.variant.trial.capturing():
            function = self.ir.route(net, backend, self.variant.trial.dims, self._watched)
        return Runnable(partial(self._call, function), state, watch=self._watching)

    def through_aot_autograd(self) -> Runnable:
        """With no pass, and without the min-cut partitioner, which a backend that chooses it answers for."""
        return self._compiled(torch._dynamo.lookup_backend("aot_eager_default_partitioner"))

    def runnable(self) -> Runnable:
        variant = self.variant
        if self.ir.screens:
            runnable = self._sketched()
        else:
            runnable = self._compiled()
            errors = [error for gradients in self._modes() if (error := self._compile(runnable, gradients))]
            if variant.module is None and variant.pipeline.forms:
                self._raise_why_no_graph(errors)
        return replace(runnable, watch=None) if variant.opaque else runnable

    def _raise_why_no_graph(self, errors: Sequence[Exception]) -> None:
        trial = self.variant.trial
        if errors and not self.judges_outputs:
            (eager,) = observe(trial.eager, trial.probes([trial.case.example]), gradients=True)
            if eager.error:
                raise Stop(Status.SKIPPED, "eager can't differentiate it")
        if errors:
            with trial.capturing():
                raise errors[0]
        if isinstance(self.ir, Stage):
            raise Stop(Status.SKIPPED, f"it has no {self.ir.name} graph")

    @property
    def judges_outputs(self) -> bool:
        return not isinstance(self.ir, Stage) or self.ir.forward

    def _aot_autograd_raises_too(self, error: BaseException) -> bool:
        trial = self.variant.trial
        (seen,) = observe(self.variant.baseline, trial.probes([trial.case.example]), self._stopped_in_training)
        return seen.error is not None and gist(seen.error) == gist(error)

    def check_stopped(self) -> None:
        """Raises what ended a trial while the host was compiling."""
        if self._stop is None:
            return
        if self.builds_on_aot_autograd and (error := self._stop.__cause__) and self._aot_autograd_raises_too(error):
            raise Stop(Status.CAPTURE, f"AOTAutograd raises {gist(error)}")
        raise self._stop
