"""Loops, nested branches and regions in a user's example."""

import json

import pytest
import torch
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan

from fxgen.importing import import_module
from fxgen.importing.control import MOST_TRIPS
from fxgen.program import scopes, storage
from fxgen.program.running import plain_cond
from tests.fxgen.test_importing import SETTINGS, imported, module_of, run, targets, variations

pytestmark = pytest.mark.filterwarnings("ignore")


def accumulating(x, w):
    start = torch.zeros((), dtype=torch.int64), torch.zeros(2, 3)
    return torch.while_loop(lambda i, a: i < 3, lambda i, a: (i + 1, a * w + x), start)[1].sin()


def scanning(x, w):
    last, rows = scan(lambda carry, row: (carry * w + row, row - carry), torch.zeros(3), x)
    return rows + last


def nested(x, w):
    def inner(a, b):
        return torch.cond(b.sum() > 0, lambda c: c.sin(), lambda c: c.cos(), (a,)) * b

    return torch.cond(x.sum() > 0, inner, lambda a, b: a - b, (x, w))


@pytest.mark.parametrize(
    ("function", "operator"),
    [
        (accumulating, "while_loop"),
        (scanning, "scan"),
        (lambda x, w: map_rows(lambda row: row.exp() * w, x) + 1, "map_impl"),
        (nested, "cond"),
    ],
    ids=["while_loop", "scan", "map", "nested cond"],
)
def test_control_flow_computes_the_same_once_imported_and_is_captured_again(function, operator):
    program, _ = import_module(module_of(function), (torch.ones(2, 3), torch.ones(3)), SETTINGS)
    program = storage.load(json.loads(json.dumps(storage.dump(program))))
    args = program.example().args
    for scale in (1, -1):
        x, w = (scale * each for each in args)
        expected = function(x, w)
        torch.testing.assert_close(program.module()(x, w), expected)
    assert operator in targets(program.graph()) and operator in targets(torch.export.export(program.module(), args))
    kept = [varied for varied in variations(program, 30) if "lambda" in varied.source() and varied != program]
    assert len(kept) > 10 and all(run(varied) is not None for varied in kept)


def test_an_imported_loop_ends_on_any_values():
    def endless_below_zero(x):
        return torch.while_loop(lambda a: a.sum() < 5, lambda a: (a + a.sign(),), (x,))[0]

    program, _ = import_module(module_of(endless_below_zero), (torch.ones(1),), SETTINGS)
    with plain_cond():
        assert program.module()(-torch.ones(1)) == -1 - MOST_TRIPS


class Regions(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(3, 4), nn.Linear(4, 4)

    def forward(self, x):
        with torch.no_grad():
            scale = self.first(x).abs()
        with torch.autocast("cpu", dtype=torch.bfloat16):
            y = torch.einsum("ij,kj->ik", self.second(self.first(x)), scale)
        return scale, y.float()


def by_dynamo(module, args):
    graphs = []
    torch.compile(module, backend=lambda gm, _: graphs.append(imported(gm)) or gm, fullgraph=True)(*args)
    return graphs[0]


@pytest.mark.parametrize(
    "route",
    [
        lambda module, args: import_module(module, args, SETTINGS)[0],
        lambda module, args: imported(torch.export.export(module, args)),
        by_dynamo,
    ],
    ids=["traced", "exported", "dynamo"],
)
def test_regions_stay(route):
    program = route(Regions(), (torch.ones(2, 3),))
    regions = [{*step.scope.split(".")} & {*scopes.REGIONS} for step in program.steps]
    assert regions == [{scopes.NO_GRAD}] * 2 + [{scopes.AUTOCAST}] * 3 + [set()]
    assert program.steps[4].results[0][1].dtype == "bfloat16"
    assert [tuple(y.shape) for y in run(program)] == [(2, 4), (2, 2)] and not run(program)[0].requires_grad
    assert all(run(varied) is not None for varied in variations(program, 30))
