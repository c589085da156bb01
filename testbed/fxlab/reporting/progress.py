"""A line now and then, for work that would otherwise go on in silence."""

import time
from collections.abc import Callable

from fxlab.reporting.text import printable

_PATIENCE = 10.0  # seconds


class Progress:
    def __init__(self, write: Callable[[str], None]) -> None:
        self.write = write
        self.start = self.quiet_since = time.monotonic()

    def advanced(self) -> None:
        """Work that gets on needs no line."""
        self.quiet_since = time.monotonic()

    def tell(self, what: Callable[[], str]) -> None:
        if (now := time.monotonic()) > self.quiet_since + _PATIENCE:
            self.quiet_since = now
            self.write(printable(f"fxlab: {what()}, after {now - self.start:.0f} s"))
