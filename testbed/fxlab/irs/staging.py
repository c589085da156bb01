"""An IR in the middle of a host's pipeline."""

from dataclasses import dataclass

from fxlab.irs.ir import IR


@dataclass(frozen=True)
class Stage(IR):
    """Its host goes on with what the pass gives, and may call the pass on several graphs of one program."""

    forward: bool = True  # the pass has a hand in the outputs, and not only in the gradients
