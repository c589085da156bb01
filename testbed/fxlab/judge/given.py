"""Judges two callables on arguments that the user gives. There is no untouched graph to put blame on."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from fxgen import Inputs
from fxlab.errors import first_line
from fxlab.irs.ir import flat
from fxlab.judge import devices
from fxlab.judge.trial import reference
from fxlab.judge.verdict import Status, Verdict
from fxlab.oracles import health
from fxlab.oracles.comparison import Comparison
from fxlab.oracles.mismatch import Mismatch, Severity
from fxlab.oracles.observation import Probe, Runnable, copied_inputs, named_leaves
from fxlab.oracles.state import follow, slots


def _runnable(transformed: Callable[..., Any], eager: Runnable) -> Runnable:
    own = slots(transformed, "graph")
    graph = Runnable(transformed, follow(eager.state, own), list(own.values()))
    if hasattr(transformed, "_orig_mod") or hasattr(transformed, "_torchdynamo_orig_callable"):
        graph.watch = None
    return graph


def _until_a_silent_one(comparison: Comparison) -> list[Mismatch]:
    found = []
    for mismatch in comparison.mismatches():
        found.append(mismatch)
        if mismatch.severity is Severity.SILENT:
            break
    return found


def judge_given(eager_call: Callable[..., Any], transformed: Callable[..., Any], inputs: Any, oracles: Any) -> Verdict:
    gpus = (str(x.device) for _, x in named_leaves(inputs) if isinstance(x, torch.Tensor) and x.is_cuda)
    eager = reference(eager_call)
    graph = _runnable(transformed, eager)
    probes = [Probe(partial(copied_inputs, inputs), seed, breaking=True, given=True) for seed in (1, 2, 3)]
    device, blamed = next(gpus, "cpu"), list[Mismatch]()
    with devices.PoisonWatch(device, blamed.append) as watch, devices.comparable(device, "bitwise" in oracles):
        comparison = Comparison(eager, graph, probes, oracles)
        found = _until_a_silent_one(comparison)
        if "gradients" in oracles and not found:
            first = [probes[0]._replace(breaking=False)]
            found = _until_a_silent_one(Comparison(eager, graph, first, oracles, gradients=True))
        if "health" in oracles and not found:
            with graph.restored():
                faults = health.faults(transformed, lambda: flat(Inputs(*copied_inputs(inputs))))
                found = [broken] if (broken := health.lint(transformed)) else list(faults)
    if watch.error:
        return Verdict(Status.FAILED, mismatch=blamed[0]) if blamed else Verdict(Status.SKIPPED, watch.reason)
    if found:
        return Verdict(Status.FAILED, mismatch=min(found, key=lambda mismatch: mismatch.severity))
    if all(errors := [seen.error for seen in comparison.expected]):
        return Verdict(Status.SKIPPED, f"the reference raises {first_line(errors[0])}")  # type: ignore[arg-type]
    verdict = Verdict(elements=comparison.elements, elements_judged=comparison.judged)
    if comparison.elements and not comparison.judged:
        verdict.status, verdict.reason = Status.UNSTABLE, "rounding decides every one, or its oracle is waived"
    return verdict
