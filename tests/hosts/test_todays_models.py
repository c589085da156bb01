"""On a device's host, some programs have what its usual ones lack. Only a silent failure on those counts."""

import pytest
import torch

pytest.importorskip("executorch")

from executorch.exir.dialects._ops import ops as exir_ops
from executorch.exir.pass_base import ExportPass

from fxgen.toolkit import Dice
from fxlab.irs.ir import is_symbolic
from fxlab.judge.verdict import Status
from fxlab.search.fixed_programs import _stack
from fxlab.search.sources.widening import Widening
from tests.engine.support import judged, only, result_after, run_reproducer, search_for

pytestmark = pytest.mark.filterwarnings("ignore")
edge = exir_ops.edge.aten


class CommutesSums(ExportPass):
    """It is wrong only where a sum updates a buffer."""

    def __init__(self, program):
        super().__init__()
        self.updates = program.graph_signature.buffers_to_mutate

    def call(self, gm):
        for node in gm.graph.find_nodes(op="call_function", target=edge.add.Tensor):
            node.args = node.args if node.kwargs else node.args[::-1]
            node.target = edge.mul.Tensor if node.name in self.updates else node.target


def test_a_corrupted_update_of_a_buffer_is_found():
    search = search_for(CommutesSums, seed=0)
    while not search.result.findings:
        assert search.result.tried < 25
        search.step()
    assert ".add_(" in search.result.findings[0].source


def test_each_kind_of_program_is_made_unless_the_user_rules_it_out():
    search = search_for(CommutesSums, seed=0)
    result_after(search, 2)
    source, turn = Widening("widening"), search.memory.first.real.turn(search.plan, search.plan.irs[0])
    turn.rng = Dice("0")
    programs = [made.program for _ in range(15) if (made := source.propose(turn))]
    kinds = [kind for program in programs for kind in program.types().values()]
    assert any(map(is_symbolic, programs)) and any(step.writes is not None for each in programs for step in each.steps)
    assert any(kind.dtype == "float16" for kind in kinds) and any(0 in (kind.shape or ()) for kind in kinds)
    for narrowed in (
        search_for(CommutesSums, functional=True, static=True, dtypes=["float32"]),
        search_for(CommutesSums, only("add")),
    ):
        assert not narrowed.plan.subject.terms.beyond and not narrowed.plan.settings.mutation


class Raises(ExportPass):
    def call(self, gm):
        raise KeyError(edge.add.Tensor)


@pytest.mark.parametrize(("declared", "exemption"), [({}, "unusual-program"), ({"dtypes": [torch.float16]}, "")])
def test_a_pass_may_raise_on_them(declared, exemption):
    program = _stack((2, 3), ["nn.Identity()"], "-<v0>(<v1>)", "float16")
    assert judged(Raises, program, **declared)[2].mismatch.exemption == exemption


class UsesViews(ExportPass):
    def call_operator(self, op, args, kwargs, meta):
        op = torch.ops.aten.permute.default if op == edge.permute_copy.default else op
        return super().call_operator(op, args, kwargs, meta)


def test_a_result_goes_on_through_to_executorch():
    plan, case, verdict = judged(UsesViews, ir="edge")
    assert verdict.mismatch.kind == "next-stage"
    with pytest.raises(Exception, match="permute"):
        run_reproducer(plan, case, verdict)


def test_an_unknown_backend_s_pass_is_called_plainly():
    given = "executorch.backends.nxp.aten_passes.convert_div_to_mul:ConvertDivToMulPass"
    verdict = judged(given, _stack((2, 3), ["nn.Identity()"], "<v0>(<v1>) / 2"))[2]
    assert (verdict.status, verdict.fired) == (Status.PASSED, True)
