"""After folding, each node's metadata describes what the node now gives."""

import pytest
import torch
from torch import nn
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.fx.passes.shape_prop import ShapeProp

from fxlab.passes import fold_constants, propagate_shapes, split_constants
from tests.passes.folding_support import Net, X, export, trace
from tests.passes.test_shapes_support import assert_recorded_as_real

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def written_through_a_view(m, x):
    y = x + m.w * 2
    row = y[0]
    y.add_(m.w)
    return row.sin(), x + m.w.exp()


BODIES = {
    "downstream": lambda m, x: {"a": (x - m.w * 2).max(0), "b": [x + m.w.t(), x.size(0)]},
    "another weight": lambda m, x: ((x + m.w * 2) @ m.w, m.layer(x + m.w.exp())),
    "the parameter itself": lambda m, x: x + m.w.contiguous(),
    "written": written_through_a_view,
    "data-dependent size": lambda m, x: (x.sum() + m.w[m.w > 0]).repeat(2).view(2, -1),
}


def folded(gm):
    fold_constants(gm)
    return gm


@pytest.mark.parametrize("transform", [folded, split_constants])
@pytest.mark.parametrize("mode", ["real", "fake", "symbolic"])
@pytest.mark.parametrize("name", BODIES)
def test_propagated_metadata_stays_true(name, mode, transform):
    gm = trace(Net(BODIES[name], layer=nn.Linear(3, 3)))
    propagate_shapes(gm, (X,), mode=mode)
    assert_recorded_as_real(transform(gm), (X,))


def test_an_input_that_needs_gradients_still_passes_them_on():
    gm, x = trace(Net(BODIES["downstream"])), X.clone().requires_grad_()
    ShapeProp(gm).propagate(x)
    assert_recorded_as_real(folded(gm), (x,))


def test_splitting_leaves_the_originals_metadata():
    gm = trace(Net(BODIES["downstream"]))
    propagate_shapes(gm, (X,))
    split_constants(gm)
    assert_recorded_as_real(gm, (X,))


def test_no_symbol_outlives_the_call_that_made_it():
    net = Net(BODIES["data-dependent size"])
    program = export(net)
    fold_constants(program)
    assert not program.range_constraints
    assert not free_unbacked_symbols([node.meta.get("val") for node in program.graph.nodes])
    assert program.graph.output_node().args[0][0].meta["val"].shape == net(X).shape
    torch.testing.assert_close(program.run_decompositions().module()(X), net(X))
