"""An IR in the middle of a host's pipeline."""

from dataclasses import dataclass, replace
from functools import partial

from fxlab.irs.ir import IR


@dataclass(frozen=True)
class Stage(IR):
    """Its host goes on with what the pass gives, and may call the pass on several graphs of one program."""

    forward: bool = True  # the pass has a hand in the outputs, and not only in the gradients

    def without(self, *parts: str) -> "Stage":
        """With these parts of the host's pipeline left out."""
        sketch = self.sketch.without(*parts) if isinstance(self.sketch, Stage) else None
        earlier = self.route.keywords.get("off", ()) if isinstance(self.route, partial) else ()
        return replace(self, route=partial(self.route, off=(*earlier, *parts)), sketch=sketch)
