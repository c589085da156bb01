"""Screening programs on sketches, between the real captures that alone decide a verdict."""

from dataclasses import dataclass

_MAX_DOUBT = 6


@dataclass
class Scout:
    """Decides when the next program is a sketch."""

    due: int = 0  # sketches to go before the next real capture
    rest: int = 0  # real captures to go before the next sketch
    doubt: float = 0.0

    def after_real(self, sketches: int) -> None:
        self.rest -= 1
        if self.rest < 0:
            self.due = sketches

    def vindicated(self) -> None:
        """The pass rewrote a sketch without harm."""
        self.doubt = max(self.doubt - 0.1, 0)

    def misled(self) -> None:
        """A sketch failed and the real graph didn't. A pass that needs what sketches lack gets ever fewer."""
        self.doubt = min(self.doubt + 1, _MAX_DOUBT)
        self.rest = 2 ** int(self.doubt) - 2
