"""A firing means that the rewrite ran, and a green says what it rests on."""

import copy

import pytest
import torch
from torch import fx
from torch._inductor.pattern_matcher import CallFunctionVarArgs, PatternMatcherPass, register_graph_pattern
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.shape_prop import ShapeProp

import fxlab
from fxgen.grow.generation import assemble
from fxgen.importing import apply_code, empty_builder
from fxgen.program.records import Leaf, Type
from fxgen.strategies import make_settings
from fxlab.reporting.text import evidence
from tests.engine.support import only, search_for

aten = torch.ops.aten


def with_dead_code():
    """Returns `linear(-x, x)`, and computes a sine that nothing reads."""
    b = empty_builder(make_settings())
    x = b.add_leaf(Leaf(b.new_id(), "input", Type((2, 3), "float32")))
    apply_code(b, "sin", "torch.sin(<v0>)", [x])
    (negated,) = apply_code(b, "neg", "torch.neg(<v0>)", [x])
    (result,) = apply_code(b, "linear", "torch.nn.functional.linear(<v0>, <v1>)", [negated, x])
    return assemble(b, [result.id], "tuple")


def rewrite(gm, target):
    for node in gm.graph.find_nodes(op="call_function", target=target):
        node.target = aten.negative.default


def then_sweeps(target):
    def run(gm):
        rewrite(gm, target)
        gm.graph.eliminate_dead_code()

    return run


def then_sweeps_by_hand(target):
    def run(gm):
        rewrite(gm, target)
        for node in reversed(gm.graph.nodes):
            if not node.users and not node.is_impure():
                gm.graph.erase_node(node)

    return run


def after_bookkeeping(target):
    def run(gm, example_inputs):
        ShapeProp(gm).propagate(*example_inputs)
        for node in gm.graph.nodes:
            node.meta["visited"] = True
        rewrite(gm, target)

    return run


def then_retraces(target):
    def run(gm, example_inputs):
        rewrite(gm, target)
        gm.recompile()
        return make_fx(gm)(*example_inputs)

    return run


def on_a_copy(target):
    def run(gm):
        rewrite(gm := copy.deepcopy(gm), target)
        gm.graph.eliminate_dead_code()
        return gm

    return run


def as_a_transformer(wanted):
    class Rewrite(fx.Transformer):
        def call_function(self, target, args, kwargs):
            return super().call_function(aten.negative.default if target is wanted else target, args, kwargs)

    return lambda gm: Rewrite(gm).transform()


def as_a_pattern(target):
    patterns = PatternMatcherPass()

    @register_graph_pattern(CallFunctionVarArgs(target), pass_dict=patterns)
    def handler(match, *args):
        match.output_node().target = aten.negative.default

    return lambda graph: bool(patterns.apply(graph))


def verdict_of(my_pass, ir="export"):
    plan = search_for(my_pass, ir=ir).plan
    verdict = plan.subject.judge(plan.case(with_dead_code(), plan.irs[0]))
    assert not verdict.mismatch and verdict.elements_judged
    return verdict


@pytest.mark.parametrize(
    "form",
    [then_sweeps, then_sweeps_by_hand, after_bookkeeping, then_retraces, on_a_copy, as_a_transformer, as_a_pattern],
)
def test_only_the_rewrite_counts(form):
    assert verdict_of(form(aten.neg.default)).fired
    assert not verdict_of(form(aten.digamma.default)).fired


def only_sweeps(gm):
    gm.graph.eliminate_dead_code()


def only_annotates(gm):
    gm.graph.output_node().meta["seen"] = True


def only_retraces(gm, example_inputs):
    return make_fx(gm)(*example_inputs)


@pytest.mark.parametrize("my_pass", [only_sweeps, only_annotates, only_retraces])
def test_unless_the_rest_is_all_that_the_pass_is_for(my_pass):
    assert verdict_of(my_pass).fired


def test_a_backend_that_hides_its_graph_is_not_said_to_fire(effort):
    def backend(gm, example_inputs):
        return lambda *args: gm(*args)

    effort(1)
    result = fxlab.check_pass(backend, only("neg"), ir="fx")
    assert (result.fired, result.opaque) == (0, result.tried)
    assert any("can't see whether it rewrote anything" in line for line in evidence(result))
    with pytest.raises(fxlab.NeverFired, match="can't see into"):
        fxlab.check_pass(backend, only("neg"), ir="fx", min_fired=2)


def test_a_backend_that_returns_forward_can_be_seen_into():
    verdict = verdict_of(lambda gm, example_inputs: gm.forward, "dynamo")
    assert not (verdict.fired or verdict.opaque)


def half_reached(gm):
    for node in gm.graph.nodes:
        if node.target is torch.neg:
            node.target = torch.negative
        elif node.target is torch.digamma:
            node.target = torch.special.psi


def test_a_green_lists_the_lines_that_no_program_reached(effort):
    effort(1)
    result = fxlab.check_pass(half_reached, only("neg"), ir="fx")
    (line,) = result.unreached
    assert line.endswith(f"test_firing.py:{half_reached.__code__.co_firstlineno + 5}: node.target = torch.special.psi")
    assert result.judged_share == 1
    with pytest.raises(fxlab.NeverFired, match=r"fired on only \d+ of \d+ programs, and 81 are demanded"):
        fxlab.check_pass(half_reached, only("neg"), ir="fx", min_fired=81)
