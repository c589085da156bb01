"""Inductor's own passes as subjects. It runs without the family, so that the baseline has none of its defects."""

import shutil
from functools import partial
from typing import Any

from torch._inductor.fx_passes.post_grad import remove_noop_ops

from fxlab.hosts.inductor import adapters
from fxlab.irs.ir import IR
from fxlab.irs.staging import Stage
from fxlab.subjects.builtin import entry
from fxlab.subjects.subject import Subject


class Family(Subject):
    has_patterns = True
    off: tuple[str, ...] = ()  # the stages at which Inductor would run the family by itself

    def adapted(self, ir: IR) -> IR:
        return ir.without(*self.off, "lowering") if isinstance(ir, Stage) else ir


def _no_compiler() -> str | None:
    return None if any(map(shutil.which, ("g++", "clang++", "c++"))) else "Inductor needs a C++ compiler"


def _family(adapter: Any, irs: Any, code: str, **terms: Any) -> Any:
    return partial(entry, adapter, irs, f"torch._inductor.fx_passes.{code}", kind=Family, **terms)


_BOTH, _NO_OPS = ("pre-grad", "post-grad"), remove_noop_ops
split_cat = _family(adapters.split_cat, _BOTH, "split_cat")
batch_fusion = _family(adapters.batch_fusion, _BOTH, "group_batch_fusion")
# It sets out to add no alias between inputs and outputs.
no_ops = partial(entry, _NO_OPS, "joint", kind=Family, off=("joint", "post-grad"), also="aliasing")
attention = _family(
    adapters.attention, "joint", "fuse_attention", off=("joint",), after=(_NO_OPS, adapters.remove_pointless_views)
)
joint_patterns = _family(adapters.joint_patterns, "joint", "joint_graph", off=("joint",), after=_NO_OPS)
post_grad_patterns = _family(
    adapters.post_grad_patterns, "post-grad", "post_grad", off=("post-grad",), unavailable=_no_compiler
)
# Programs that stand side by side mostly share one call of the C++ compiler.
whole_compiler = partial(
    entry, adapters.inductor, "dynamo", unavailable=_no_compiler, owns_aot_autograd=True, programs_a_capture=8
)
