"""What a host's device meets. A difference that needs anything else is listed apart."""

import re
from dataclasses import replace

from fxgen import Program
from fxlab.irs.domain import Domain
from fxlab.irs.export import EXPORT
from fxlab.irs.ir import IR
from fxlab.judge.variant import Variant
from fxlab.oracles.mismatch import Symptom
from fxlab.subjects.degenerate_calls import degenerate_call
from fxlab.subjects.hints import Hints
from fxlab.subjects.hosts import Host
from fxlab.subjects.quantizers import unlike_a_quantizer

_EXACT_IN_FLOAT32 = 2**24
_EXCEPTIONS = (Symptom.SUBJECT_RAISES, Symptom.GRAPH_RAISES)
_ABOUT_EMPTY_TENSORS = re.compile("empty|zero.?size", re.IGNORECASE)
_A_CONSTANT = re.compile(r"_\w+_constant\d+")
_ABOUT_WRITES = re.compile("in_?place", re.IGNORECASE)
_ABOUT_DYNAMIC_SIZES = re.compile(r"(Sym|(?<![A-Za-z])sym)(bolic)?(?![a-z])|[Dd]ynamic(?!_?[Qq]uant)|[Aa]ssert")


def default_domain(host: Host, name: str, hints: Hints) -> Domain:
    """The host's, widened to what the pass `name` is for. It could never fire otherwise."""
    domain = host.domain
    if domain.static and _ABOUT_DYNAMIC_SIZES.search(name):
        domain = replace(domain, static=None)
    if domain.dtypes and "bool" in hints.dtypes:
        domain = replace(domain, dtypes=(*domain.dtypes, "bool"))
    return domain


def meets_writes(name: str, ir: IR) -> bool:
    """Graphs have writes until they are lowered. Only a pass that is about them is given any."""
    return ir is EXPORT and bool(_ABOUT_WRITES.search(name))


def _has_a_huge_integer(variant: Variant) -> bool:
    """In the failing call. Those with ordinary values came before it, and have passed."""
    inputs = [x for last in variant.trial.verdict.calls[-1:] for x in variant.trial.inputs(last.call)]
    return any((x.double().abs() > _EXACT_IN_FLOAT32).any() for x in inputs if not x.is_floating_point())


def _only_drops_quantization(variant: Variant) -> bool:
    return bool(variant.dropped) and all("quantize" in operator for operator in variant.dropped)


def _name_that_collides(variant: Variant) -> str:
    """fxlab unlifts a program to run it, and then a weight can collide with a constant. A device's host never does."""
    fails_to_unlift = variant.target is not None and variant.module is None
    collides = fails_to_unlift and any(_A_CONSTANT.fullmatch(leaf.name) for leaf in variant.case.program.leaves)
    return "a weight or a layer that is named like a tracer's constant" if collides else ""


def unlike_a_model(host: Host, name: str, asked: Domain, program: Program) -> str:
    """What the program has that no model for a device does, or "". After a hang or a crash, only it is left to ask."""
    if not host.is_a_device or asked.static is False or _ABOUT_EMPTY_TENSORS.search(name):
        return ""
    return "an empty tensor" if any(0 in (kind.shape or ()) for kind in program.types().values()) else ""


def beyond_the_device(host: Host, name: str, asked: Domain, variant: Variant, symptom: Symptom) -> str:
    """What a failure of the pass `name` needs, or "". `asked` is what the user has said of its domain."""
    if host.reads_metadata and variant.noted and variant.trial.verdict.calls:
        return f"a backend that ignores meta[{min(variant.noted)!r}]"
    if host.folds_quantization and symptom is not Symptom.SUBJECT_RAISES and _only_drops_quantization(variant):
        return "a backend that ignores the scales in its metadata"
    if not host.is_a_device:
        return ""
    if asked.finite is not False and symptom is Symptom.VALUE and _has_a_huge_integer(variant):
        return "an integer input above 2**24"
    if needs := unlike_a_model(host, name, asked, variant.case.program):
        return needs
    if not variant.given or variant.pipeline.precondition or symptom is Symptom.VALUE:
        return ""  # a wrong value counts on any of these graphs, since the pass has taken it on
    graph, weights = variant.given
    if needs := degenerate_call(graph):
        return needs
    if symptom in _EXCEPTIONS:
        return unlike_a_quantizer(graph, weights) or _name_that_collides(variant)
    return ""
