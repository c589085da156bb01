"""One of PyTorch's own backends. It answers for AOTAutograd too, which a user's backend doesn't."""

from functools import cached_property

from fxlab.judge.passes import ThreeRuns
from fxlab.judge.variant import Variant
from fxlab.oracles.observation import Runnable
from fxlab.subjects.subject import Subject


class _CompilerRuns(ThreeRuns):
    @cached_property
    def baseline(self) -> Runnable:
        return self.variant.untouched.runnable


class Compiler(Subject):
    def run(self, variant: Variant) -> None:
        _CompilerRuns(variant.trial, variant).run()
