"""Ctrl-C, `kill` and a closed terminal, as a request to stop at the next safe place."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class StopSignal:
    def __init__(self) -> None:
        self.requested = self._at_once = False

    def _handle(self, *_: Any) -> None:
        self.requested = True
        if self._at_once:
            self.check()

    def check(self) -> None:
        if self.requested:
            raise KeyboardInterrupt

    @contextmanager
    def listening(self) -> Iterator[None]:
        """An exception at an arbitrary place could abort torch's import, or leave a tally half merged."""
        under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        numbers = [signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])]
        before = {number: signal.signal(number, self._handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """For waits of unknown length that hold nothing worth keeping."""
        self._at_once = True
        try:
            self.check()
            yield
        finally:
            self._at_once = False
            # Code in between may have caught the interrupt, or wrapped it in an error of its own.
            self.check()
