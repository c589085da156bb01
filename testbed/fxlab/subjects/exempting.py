"""The tests of the exemptions that are decided after a trial. One that applies gives True, or a closer reason."""

import re
from collections.abc import Collection
from typing import NamedTuple

import torch

from fxlab.contract import Contract
from fxlab.exemptions import EXEMPTIONS
from fxlab.hosts.base import Host
from fxlab.irs.ir import is_symbolic
from fxlab.judge.case import Case
from fxlab.judge.variant import Variant
from fxlab.oracles.mismatch import Mismatch, Symptom
from fxlab.oracles.rounding.allowance import Rounding
from fxlab.subjects.degenerate_calls import degenerate_call
from fxlab.subjects.quantizers import unlike_a_quantizer
from fxlab.subjects.terms import HALF, SYMBOLIC, WRITES, Terms, bare_name

_A_CONSTANT = re.compile(r"_\w+_constant\d+")


class Failure(NamedTuple):
    terms: Terms
    named: Collection[str]  # the operators in the pass's code
    case: Case
    mismatch: Mismatch
    variant: Variant | None  # a hang or a crash leaves none

    @property
    def host(self) -> Host:
        return self.terms.host

    @property
    def contract(self) -> Contract:
        return self.terms.contract


def declared_metadata(failure: Failure) -> str:
    if not (failure.variant and failure.variant.trial.verdict.calls):
        return ""
    keys = failure.variant.noted.intersection(failure.host.metadata_keys)
    return f"a backend that ignores meta[{min(keys)!r}]" if keys else ""


def folded_quantization(failure: Failure) -> bool:
    dropped = failure.variant.dropped if failure.variant and failure.host.folds_quantization else ()
    only_those = bool(dropped) and all("quantize" in operator for operator in dropped)
    return only_those and failure.mismatch.symptom is not Symptom.SUBJECT_RAISES


def kernels_disagree(failure: Failure) -> bool:
    if failure.variant is None:
        return False
    trial = failure.variant.trial
    probes = trial.probes(trial.verdict.calls or [failure.case.example])
    return Rounding(trial.eager, trial.eager, probes, gradients=False).kernels_disagree


def wide_integer(failure: Failure) -> bool:
    """In the failing call. Those with ordinary values came before it, and have passed."""
    variant = failure.variant
    if not (variant and failure.host.lacks_int64 and failure.mismatch.symptom is Symptom.VALUE):
        return False
    inputs = [x for last in variant.trial.verdict.calls[-1:] for x in variant.trial.inputs(last.call)]
    wide = any((x != x.int()).any() for x in inputs if isinstance(x, torch.Tensor) and x.dtype == torch.int64)
    return wide and failure.contract.finite is not False


def empty_tensor(failure: Failure) -> bool:
    if not failure.host.is_a_device or failure.contract.static is False:
        return False
    return any(0 in (kind.shape or ()) for kind in failure.case.program.types().values())


def unusual_program(failure: Failure) -> str:
    program, beyond = failure.case.program, failure.terms.beyond
    has = {
        WRITES: any(step.writes is not None for step in program.steps),
        SYMBOLIC: is_symbolic(program),
        HALF: any(kind.dtype == HALF for kind in program.types().values()),
    }
    return next((feature for feature in beyond if has[feature]), "")


def foreign_operator(failure: Failure) -> str:
    """What the pass names or rewrites is its business, even if the backend never sees it."""
    variant = failure.variant
    if (taken := failure.host.operators()) is None or not (variant and variant.given):
        return ""
    own = {*map(bare_name, taken), *failure.named, *variant.rewritten, "getitem"}
    calls = (row.operator for row in variant.given[0].rows if row.op in ("call_function", "call_method"))
    foreign = next((name for name in calls if name not in own and not name.startswith(("_assert", "sym_"))), "")
    return foreign and f"{foreign}, which {failure.host.name} doesn't take"


def _left_to_the_host(failure: Failure) -> Variant | None:
    """With a precondition, the user has said which graphs the pass is for."""
    return failure.variant if failure.host.is_a_device and not failure.contract.precondition else None


def degenerate(failure: Failure) -> str:
    variant = _left_to_the_host(failure)
    return degenerate_call(variant.given[0]) if variant and variant.given else ""


def _raises(failure: Failure) -> bool:
    return failure.mismatch.symptom in (Symptom.SUBJECT_RAISES, Symptom.GRAPH_RAISES)


def unusual_quantization(failure: Failure) -> str:
    variant = _left_to_the_host(failure)
    return unlike_a_quantizer(*variant.given) if variant and variant.given and _raises(failure) else ""


def constant_name(failure: Failure) -> bool:
    """fxlab unlifts a program to run it, and then a weight can collide with a constant. A device's host never does."""
    variant = _left_to_the_host(failure)
    fails_to_unlift = variant and variant.target is not None and variant.module is None and _raises(failure)
    return bool(fails_to_unlift) and any(_A_CONSTANT.fullmatch(leaf.name) for leaf in failure.case.program.leaves)


def exempted(failure: Failure) -> Mismatch:
    """The mismatch, under the first exemption that is in force and applies to it."""
    mismatch = failure.mismatch
    for exemption in () if mismatch.exemption else EXEMPTIONS.values():
        may_apply = exemption.applies and exemption.covers(mismatch) and failure.case.grants(exemption.name)
        if may_apply and (reason := globals()[exemption.applies](failure)):
            return exemption.given_to(mismatch, reason if isinstance(reason, str) else "")
    return mismatch
