"""Programs from the patterns that a pass declares."""

import operator
import random
from unittest import mock

import pytest
import torch
from torch._inductor import config
from torch._inductor import pattern_matcher as pm
from torch.fx import subgraph_rewriter
from torch.fx.experimental.proxy_tensor import make_fx

import fxgen
import fxlab
from fxgen.mutations.table import sweep
from fxlab.search import declared
from fxlab.search.options import CheckOptions
from fxlab.search.plan import make_plan
from tests.declared.fusions import Fusions

pytestmark = pytest.mark.filterwarnings("ignore")
aten = torch.ops.aten


def table_of(*patterns):
    table = pm.PatternMatcherPass()
    for pattern in patterns:
        pm.register_graph_pattern(pattern, pass_dict=table)(lambda match, *args, **kwargs: None)
    return table


def matches(pattern, program):
    graph = make_fx(program.module())(*program.example().args).graph
    return any(pattern.match(node) for node in graph.nodes)


def _split_and_joined():
    split = pm.CallFunction(aten.split_with_sizes.default, pm.Arg(), pm.Arg(), pm.Arg(), _users=pm.MULTIPLE)
    return pm.CallFunction(aten.cat, pm.ListOf(pm.CallFunction(operator.getitem, split, pm.Ignored())), pm.Arg())


def _used_twice():
    product = pm.CallFunction(aten.bmm, pm.KeywordArg("x"), pm.KeywordArg("x"), _users=2)
    return pm.CallFunction(aten.sum, product, pm.KeywordArg("dim"), pm.Ignored(), dtype=pm.KeywordArg("dtype"))


@pytest.mark.parametrize(
    "pattern",
    [
        _split_and_joined(),
        _used_twice(),
        pm.CallFunction(aten.relu, pm.CallFunction(aten.convolution.default, *(pm.Arg() for _ in range(9)))),
        pm.CallFunction(aten.mul, pm.CallFunction(aten.embedding, pm.Arg(), pm.Arg()), 3),
        pm.CallFunctionVarArgs([aten.gather.default]),
    ],
    ids=["list", "second user", "nine wildcards", "indices and a literal", "any arguments"],
)
def test_a_tree_gives_a_program_that_it_matches(pattern):
    assert matches(pattern, make_plan(table_of(pattern), CheckOptions(ir="aten")).examples[0])


def test_many_patterns_are_built_only_as_they_are_asked_for():
    table = table_of(*(pm.CallFunction(aten.mul, pm.CallFunction(aten.erf, pm.Arg()), n) for n in range(2, 300)))
    with mock.patch.object(declared, "built", wraps=declared.built) as built:
        plan = make_plan(table, CheckOptions(ir="aten"))
        assert (len(plan.given_programs), built.call_count) == (200, 0)
        assert [step.op for step in plan.examples[7].steps] == ["erf#call", "mul#call"] * 3
        assert built.call_count == 3


def erf_to_tanh(gm):
    def pattern(x, dim):
        return torch.cumsum(torch.lgamma(torch.erf(x) + 2), dim)

    subgraph_rewriter.replace_pattern(gm, pattern, lambda x, dim: torch.cumsum(torch.lgamma(torch.tanh(x) + 2), dim))


def test_a_pattern_that_exists_only_while_the_pass_runs_is_seen_and_its_bug_found():
    with pytest.raises(fxlab.Counterexample) as caught:
        fxlab.check_pass(erf_to_tanh, ir="fx", budget=0.01)
    assert "torch.cumsum" in caught.value.result.findings[0].source


def test_a_pass_without_patterns_is_not_run_to_look_for_them_and_a_narrowed_check_gets_none():
    calls = []
    assert not make_plan(lambda gm: calls.append(gm), CheckOptions(ir="fx")).examples and not calls
    assert not make_plan(erf_to_tanh, CheckOptions(ir="fx", programs=fxgen.programs(ops=["add"]))).examples


@config.patch(enable_auto_functionalized_v2=False)
def test_fusions_of_operators_that_write_fire_on_their_patterns_and_fail_on_an_omitted_keyword():
    careful, careless = (make_plan(Fusions(careful), CheckOptions(ir="post-grad")) for careful in (True, False))

    def judged(plan, program):
        return plan.subject.judge(plan.case(program, plan.irs[0]))

    norm, gate = careful.examples[:2]
    assert (norm.steps[1].op, gate.steps[1].op) == ("rms_norm#call", "silu_and_mul#call")
    for verdict in (judged(careful, norm), judged(careful, gate)):
        assert verdict.fired and not verdict.failed, verdict
    swept = (edit.applied(gate, careful.settings, random.Random(0)) for edit in sweep(gate, careful.settings))
    negated = next(program for program in swept if program and "negated=True" in program.source())
    assert not judged(careful, negated).failed
    assert judged(careless, negated).failed != hasattr(pm, "_has_undeclared_non_default_kwarg")  # torch's own fix
