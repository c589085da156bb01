"""Running passes inside a host, whose graphs exist only while it compiles."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from torch import fx

from fxlab.errors import UsageError
from fxlab.irs.ir import Captured, dims_of
from fxlab.judge.verdict import Stop
from fxlab.oracles.observation import Runnable
from fxlab.oracles.state import slots
from fxlab.timing import timed

if TYPE_CHECKING:
    from fxlab.judge.variant import Variant


class Hosting:
    def __init__(self, variant: "Variant") -> None:
        self.variant = variant
        self._stop: BaseException | None = None
        self._mode: Any = nullcontext()

    @contextmanager
    def _watching(self, mode: Any) -> Iterator[None]:
        """A host stops compiling under a dispatch mode, so the mode is entered inside, around the graph."""
        self._mode = mode
        try:
            yield
        finally:
            self._mode = nullcontext()

    def runnable(self) -> Runnable:
        variant, case = self.variant, self.variant.case
        net = case.program.module(case.device)
        state = slots(net, "net")

        def backend(gm: fx.GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
            # The host would wrap an exception in its own, so it is kept and raised again outside.
            try:
                with timed("testbed"):
                    module = variant.visit(Captured(net, gm, inputs), state)
            except (Stop, UsageError) as stop:
                self._stop = self._stop or stop
                raise

            def watched(*args: Any) -> Any:
                with self._mode:
                    return module(*args)

            return module if variant.opaque else watched

        runnable = Runnable(case.ir.route(net, backend, dims_of(case.program)), state, watch=self._watching)
        example = case.program.example(case.device)
        with variant.trial.capturing(), torch.no_grad(), runnable.restored(), runnable.context():
            try:
                runnable.call(*example.args, **example.kwargs)
            except Exception:
                self.check_stopped()
                if variant.module is None:
                    raise
        return replace(runnable, watch=None) if variant.opaque else runnable

    def check_stopped(self) -> None:
        """Raises what ended a trial while the host was compiling."""
        if self._stop is not None:
            raise self._stop
