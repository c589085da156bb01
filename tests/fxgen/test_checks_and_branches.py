"""Features too rare for a floor on the default mix."""

import random

import pytest
import torch

import fxlab
from fxgen.grow.generation import random_program
from fxgen.program.boundaries import breaking_calls
from fxgen.program.calls import Call, draw_call
from fxgen.program.running import plain_cond
from fxgen.strategies import make_settings
from fxlab.irs.table import as_ir

pytestmark = pytest.mark.filterwarnings("ignore")


def having(*texts, ops, count=3, max_ops=3):
    settings = make_settings(ops=ops, max_ops=max_ops)
    programs = (random_program(settings, random.Random(seed), moves=max_ops) for seed in range(3000))
    found = (program for program in programs if all(text in program.source() for text in texts))
    return [next(found) for _ in range(count)]


def run(module, program, call):
    args, kwargs = call.inputs(program, "cpu")
    with plain_cond():
        return module(*args, **kwargs)


def test_a_lower_bound_of_zero_can_be_broken():
    for program in having("- 2).item()", "t0 >= 0)", ops=["item", "check"], max_ops=2):
        (call, *_) = breaking_calls(program, random.Random(0))
        with pytest.raises(RuntimeError, match="Expected cond to be True"):
            run(program.module(), program, call)


def test_a_number_that_may_be_negative_is_never_a_size():
    rng = random.Random(0)
    ops = ["item", "size_arithmetic", "sized_constructor"]
    for program in having("- 2).item()", "torch.ones(t", ops=ops, count=20, max_ops=6):
        for _ in range(10):
            run(program.module(), program, draw_call(program, rng))


def test_a_check_raises_its_message_and_an_emitted_one_still_raises():
    (program,) = having("t0 >= ", ", lambda: ", ops=["item", "check"], count=1, max_ops=2)
    (call, *_) = breaking_calls(program, random.Random(0))
    with pytest.raises(RuntimeError, match="unsupported value"):
        run(program.module(), program, call)
    with pytest.raises(RuntimeError, match="Expected cond to be True"):
        run(program.graph(), program, call)


@pytest.mark.parametrize("ir", ["fx", "aten", "export"])
def test_a_check_in_a_branch_binds_only_that_branch(ir):
    (program,) = having("torch._check(u[0].item() >= 2)", ops=["cond"], count=1, max_ops=1)
    flag, number = (f"u{value}" for value in program.steps[0].operands[1:])
    captured = as_ir(ir).capture(program, "cpu")

    def graph(*args, **kwargs):
        return captured.gm(*args, **kwargs) if as_ir(ir).keywords else captured.gm(*args, *kwargs.values())

    def call(taken):
        return Call(tuple((dict(program.bindings) | {flag: 4 * taken, number: 0}).items()))

    for module in (program.module(), graph):
        run(module, program, call(False))
        with pytest.raises(RuntimeError, match=r"Expected cond to be True|Runtime assertion failed"):
            run(module, program, call(True))


def test_an_emitted_branch_keeps_its_constants_as_nodes():
    for program in having("torch.ones(())", ops=["cond"], max_ops=1):
        gm = program.graph()
        assert any(node.target is torch.ones for branch in gm.children() for node in branch.graph.nodes)
        with plain_cond():
            fxlab.assert_equivalent(program.module(), gm, *program.example(), also="bitwise")
