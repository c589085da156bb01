"""One of PyTorch's own backends. It answers for AOTAutograd too, which a user's backend doesn't."""

from dataclasses import replace

from fxlab.irs.ir import IR
from fxlab.judge.variant import Pipeline
from fxlab.subjects.subject import Subject


class Compiler(Subject):
    def pipeline_on(self, ir: IR, passes: int | None = None) -> Pipeline:
        return replace(super().pipeline_on(ir, passes), owns_aot_autograd=True)
