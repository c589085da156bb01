"""The public context manager."""

import sys
from contextlib import ExitStack
from types import FrameType
from typing import Self

from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from fxlab.tracing._tracker import _compat, _direct
from fxlab.tracing._tracker._names import GLOBAL
from fxlab.tracing._tracker._recorder import EventRecorder


def _with_block() -> FrameType:
    """The frame that is entering the tracker, itself or through a profiler's context manager."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_name in ("__enter__", "enter_context"):
        frame = frame.f_back
    return frame


class ModuleTracker:
    """A context manager that tells which `nn.Module`s the running operation belongs to, forward or backward.

    Read `parents` and `is_bw` from a dispatch mode, a hook or a module's own code. Modules are held weakly, and
    nothing stays installed after the block. A tracker may be entered again, and still knows its earlier graphs.
    """

    def __init__(self) -> None:
        self._recorder: EventRecorder | None = None
        self._depth = 0
        self._installed = ExitStack()

    @property
    def parents(self) -> set[str]:
        """The names of the modules now running, and always "Global". Each read gives a new set."""
        return set(self._recorder.scope() if self._recorder and self._depth else GLOBAL)

    @property
    def is_bw(self) -> bool:
        """Whether a backward pass is running, a checkpoint's recomputation included."""
        return _compat.running_backward() != _compat.NO_BACKWARD

    def __enter__(self) -> Self:
        if self._depth == 0:
            recorder = self._recorder = self._recorder or EventRecorder()
            self._installed.callback(recorder.reset)
            self._installed.enter_context(register_module_forward_pre_hook(recorder.enter_module))
            self._installed.enter_context(register_module_forward_hook(recorder.leave_module, always_call=True))
            _compat.attach(recorder)
            self._installed.callback(_compat.detach, recorder)
            self._installed.callback(_direct.stop_listening, recorder.around_forward)
            if recorder.sees_direct_calls or _direct.calls_forward(_with_block().f_code):
                recorder.see_direct_calls()
        self._depth += 1
        return self

    def __exit__(self, *exception: object) -> None:
        self._depth = max(self._depth - 1, 0)
        if self._depth == 0:
            self._installed.close()
