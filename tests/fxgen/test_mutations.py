"""Mutations that real bugs need, the probe's isolation, and cutting a large program down."""

import os
import pickle
import random
import re
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.utils import _pytree as pytree

from fxgen import Program
from fxgen.calls.arguments import substitutions
from fxgen.calls.observing import Operand, Outcome, ProbeRequest
from fxgen.calls.probe import _outcome, end_probing
from fxgen.grow.generation import random_program
from fxgen.importing import import_module
from fxgen.mutations import replay_cache, surgery
from fxgen.mutations.edit import Edit, EditSite
from fxgen.mutations.rebuilding import LARGEST, rebuild, region
from fxgen.mutations.steering import with_value
from fxgen.mutations.table import listed, sweep
from fxgen.mutations.variation import vary
from fxgen.program.expressions import Operation, Ref, Spelling
from fxgen.program.records import Leaf, Type
from fxgen.program.traits import fitting
from fxgen.shrink import reduce, with_small_sizes
from tests.fxgen.test_importing import module_of, run
from tests.fxgen.test_sweeping import SETTINGS, applied, chain

pytestmark = pytest.mark.filterwarnings("ignore")


def imported(module, *args):
    return import_module(module if isinstance(module, nn.Module) else module_of(module), args, SETTINGS)[0]


def swept(program, word):
    return applied(program, [edit for edit in sweep(program, SETTINGS) if word in " ".join(map(str, edit.subject))])


def test_a_mutation_is_anything_that_lists_edits():
    def edits(program, site):
        for _, step, place, value in site.tensors(program):
            yield Edit((step.op, place, "returned"), True, partial(surgery.returning, value))

    program = chain("sin", "cos")
    made = applied(program, listed(SimpleNamespace(edits=edits), program, EditSite([0], SETTINGS)))
    assert [each.outputs for each in made] == [(2, 0), (2, 1)]


def test_every_edit_can_be_pickled():
    edits = sweep(chain("Conv2d", "BatchNorm2d", "add"), SETTINGS)
    assert [edit[:2] for edit in pickle.loads(pickle.dumps(edits))] == [edit[:2] for edit in edits]


@torch.library.custom_op("fxgen_tests::divides", mutates_args=())
def divides(x: torch.Tensor, parts: int) -> torch.Tensor:
    if parts == 0:
        os.abort()
    CALLERS.append(os.getpid())
    return x / parts


divides.register_fake(lambda x, parts: torch.empty_like(x))
CALLERS = []


def test_a_varied_call_runs_in_another_process_and_may_crash_there():
    program = imported(lambda x: divides(x, 2), torch.ones(3))
    codes = {each.steps[0].code for each in swept(program, "parts")}
    assert any(code.endswith(", 3)") for code in codes) and not any(code.endswith(", 0)") for code in codes)
    assert not CALLERS


def test_a_seed_gives_the_same_variations_whatever_is_cached():
    def sources():
        rng = random.Random(1)
        parents = [random_program(SETTINGS, rng, moves=3) for _ in range(15)]
        return [vary(parent, SETTINGS, rng).source() for parent in parents for _ in range(15)]

    replay_cache._entries.clear()
    end_probing()
    assert sources() == sources()


@pytest.mark.parametrize(
    ("layers", "shape", "wanted"),
    [
        ([nn.Linear(3, 4), nn.BatchNorm1d(4)], (2, 3), (4, 4, 4)),
        ([nn.Conv1d(2, 3, 2), nn.BatchNorm1d(3)], (2, 2, 6), (3, 3)),
    ],
    ids=["a higher rank", "unbatched"],
)
def test_another_rank_comes_with_sizes_that_hide_a_wrong_axis(layers, shape, wanted):
    programs = swept(imported(nn.Sequential(*layers).eval(), torch.ones(shape)), "sizes")
    assert wanted in {tuple(run(each).shape) for each in programs if len(each) == 2}


def test_a_generated_convolution_takes_an_unbatched_input_too():
    program = replace(chain("Conv1d", "BatchNorm1d", shape=(2, 2, 6)), training=False)
    assert any(run(each).dim() == 2 for each in swept(program, "unbatched"))


@pytest.mark.parametrize("ops", [("conv2d", "batch_norm"), ("Conv2d", "BatchNorm2d")])
def test_each_weight_and_layer_alone_gets_another_user(ops):
    program = chain(*ops, affine="both", bias=True)
    weights = {leaf.id for leaf in program.leaves if leaf.kind != "input"}
    for word in ("used twice", "used elsewhere"):
        shared = [{value for value in weights if each.uses()[value] > 1} for each in swept(program, word)]
        assert all({value} in shared for value in weights)
    for each in (read := swept(program, " read")):
        args, kwargs = each.example()
        torch.testing.assert_close(each.graph()(*args, **kwargs), run(each))
    assert read


def test_an_input_is_written_to_after_it_has_been_scattered_into():
    program = imported(lambda x, y: torch.slice_scatter(x, y, 0, 0, 1).sin(), torch.ones(3, 2), torch.ones(1, 2))
    assert any(re.search(r"(?s)slice_scatter.*x0\.copy_\(t0\)", each.source()) for each in swept(program, "copied"))
    assert any(re.search(r"(?s)\.sin.*x0\.add_", each.source()) for each in swept(program, "source"))


def test_a_respelling_computes_the_same():
    rng, settings, count = random.Random(0), replace(SETTINGS, randomness=False), 0
    for program in (random_program(settings, rng, moves=2) for _ in range(80)):
        edits = [edit for edit in sweep(program, settings) if edit.subject[-1] == "spelling" and len(edit.subject) > 2]
        for respelled in applied(program, edits, settings):
            results = []
            for each in (program, respelled):
                torch.manual_seed(0)
                results.append(pytree.tree_leaves(run(each)))
            torch.testing.assert_close(*results, equal_nan=True, msg=f"{program}{respelled}")
            count += respelled != program
    assert count > 100


def test_sizes_grow_to_a_threshold_and_no_further_than_the_limit():
    program, rng = chain("sin", "add", shape=(2, 3, 8), with_scalar=False), random.Random(0)
    grown = list(filter(None, (with_value(program, [0], 48, 262145, SETTINGS, rng) for _ in range(8))))
    assert grown and all(262145 <= run(each).numel() <= LARGEST and len(each) == 2 for each in grown)
    assert any(len(varied := vary(grown[0], SETTINGS, rng)) > 2 and run(varied) is not None for _ in range(30))
    assert all(surgery.largest_leaf(each) <= LARGEST for each in swept(grown[0], "size"))
    assert not any(with_value(program, [0], 48, LARGEST + 48, SETTINGS, rng) for _ in range(8))
    smallest = reduce(grown[0], SETTINGS, lambda each: len(each) and each.example().args[0].numel() > 1000, bool)
    assert len(smallest) == 1 and smallest.example().args[0].numel() <= 2000


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.project, self.norm = nn.Embedding(1009, 96), nn.Linear(96, 288), nn.LayerNorm(96)

    def forward(self, tokens):
        x = self.norm(self.table(tokens))
        q, k, v = self.project(x).split(96, -1)
        q, k = q.reshape(1, 20, 6, 16).transpose(1, 2), k.reshape(1, 20, 6, 16).transpose(1, 2)
        return (q @ k.transpose(2, 3)).softmax(-1), torch.tanh(v + x)


def test_a_large_example_is_cut_to_small_sizes_and_to_a_region():
    program = imported(Encoder().eval(), torch.tensor([[1008] * 20]))
    small = with_small_sizes(program, SETTINGS)
    assert [step.op for step in small.steps] == [step.op for step in program.steps]
    assert sum(weight.numel() for weight in small.module().parameters()) < 500 and run(small)[0].numel() < 200
    at = next(at for at, step in enumerate(program.steps) if step.operator == "matmul")
    assert [step.operator for step in region(program, [at], 1, SETTINGS).steps] == [
        *["transpose"] * 2,
        "matmul",
        "softmax",
    ]


@pytest.mark.parametrize("cast", [torch.fft.fft, lambda x: x.to(torch.complex32), lambda x: x.to(torch.uint16)])
def test_a_program_with_values_of_other_dtypes_shrinks_and_is_varied(cast):
    program = imported(lambda x: cast(x.sin()).t().clone().to(torch.complex64).abs().cos(), torch.ones(2, 4))
    smallest = reduce(program, SETTINGS, lambda each: "clone" in each.source() and run(each) is not None, bool)
    assert len(smallest) <= 2
    for each in [*swept(program, "clone"), *(vary(program, SETTINGS, random.Random(seed)) for seed in range(20))]:
        assert each.module() is not None and each.example()


def test_a_copy_of_a_control_input_is_an_ordinary_input():
    copied = Leaf(0, "input", Type((2,), "float32"), fill="control")
    program = rebuild(Program((copied,), (), (0,)), SETTINGS, random.Random(0))
    assert run(program).tolist() == [1, 1]


@pytest.mark.parametrize("trait", ["weight_norm", "parametrized"])
def test_a_float8_layer_takes_no_parametrization(trait):
    leaves = [Leaf(0, "layer", Type(None, dtype), code="nn.Linear(2, 2)") for dtype in ("float32", "float8_e5m2")]
    assert [trait in fitting(leaf) for leaf in leaves] == [True, False]


def test_a_call_with_only_keywords_has_no_sizes_to_replace():
    call = Operation(Spelling.FUNCTION, "torch.neg", (), (("input", Ref(0)),))
    assert substitutions(call, (), (2,)) == []


def test_an_empty_input_must_still_fit_an_attention_layer():
    def fits(width):
        layer = Operand((), "float32", layer="nn.TransformerEncoderLayer(8, 2, 2, batch_first=True)")
        request = ProbeRequest(
            "_result = _0(_1)", (layer, Operand((2, 0, width), "float32")), (), False, 99, False, False
        )
        return isinstance(_outcome(request), Outcome)

    assert (fits(8), fits(1)) == (True, False)
