"""The shape oracle on metadata that is false in one place."""

import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

import fxlab
from fxlab.oracles.metadata import recorded_inputs
from fxlab.passes import propagate_shapes
from fxlab.testing import wrong_metadata
from tests.engine.support import finding_of, only, reproduce

pytestmark = pytest.mark.filterwarnings("ignore")
X = torch.tensor([[2.0, 0.0, 1.0], [0.0, 3.0, 4.0]])


def propagated(function):
    gm = torch.fx.symbolic_trace(function)
    propagate_shapes(gm, (X,), mode="symbolic")
    assert wrong_metadata(gm, (X,)) is None
    return gm, {node.name: node for node in gm.graph.nodes}


def resize(node, change):
    meta = node.meta["tensor_meta"]
    node.meta["tensor_meta"] = meta._replace(shape=tuple(map(change, meta.shape)))


def positives_twice(x):
    found = x[x > 0]
    return torch.cat([found, found])


def test_a_later_use_of_a_symbol_from_data_is_held_to_its_value():
    gm, nodes = propagated(positives_twice)
    resize(nodes["cat"], lambda size: size + 2)
    assert "cat (cat) has shape [2*u0 + 2 = 10]" in wrong_metadata(gm, (X,))


def test_an_error_that_is_the_same_everywhere_is_told_by_the_binding():
    gm, nodes = propagated(lambda x: x[x > 0])
    del nodes["getitem"].meta["val"]
    resize(nodes["getitem"], lambda size: size + 1)
    assert "u0 + 1 = 5" in wrong_metadata(gm, (X,))


def test_val_is_read_as_well():
    gm, nodes = propagated(lambda x: x.t())
    nodes["t"].meta["val"] = nodes["t"].meta["val"].contiguous()
    assert "has stride [s" in wrong_metadata(gm, (X,))


def test_a_symbolic_scalar_is_evaluated():
    gm, nodes = propagated(lambda x: x * (x.size(1) // 2))
    nodes["floordiv"].meta["val"] += 1
    assert "floordiv (floordiv) has value" in wrong_metadata(gm, (X,))


@pytest.mark.parametrize("change", [lambda bindings: {}, lambda bindings: dict.fromkeys(bindings, ())])
def test_a_binding_must_be_there_and_lead_to_its_number(change):
    gm, nodes = propagated(lambda x: x.nonzero())
    nodes["nonzero"].meta["unbacked_bindings"] = change(nodes["nonzero"].meta["unbacked_bindings"])
    assert "unbacked_bindings" in wrong_metadata(gm, (X,))


def test_a_symbols_range_must_hold_its_value():
    gm, nodes = propagated(lambda x: x.nonzero())
    count = nodes["nonzero"].meta["val"].shape[0].node
    count.shape_env.constrain_symbol_range(count.expr, 0, 3)
    assert "u0 from 0 to 3" in wrong_metadata(gm, (X,))


def test_a_size_that_needs_no_data_is_not_unknown():
    gm, nodes = propagated(lambda x: x.index_select(0, torch.tensor([1, 0])).cos())
    resize(nodes["cos"], lambda size: nodes["x"].meta["val"].fake_mode.shape_env.create_unbacked_symint())
    assert "which depends on no data" in wrong_metadata(gm, (X,))


def test_sizes_from_a_list_of_a_tensors_values_may_be_unknown():
    gm, lengths = torch.fx.symbolic_trace(lambda x, lengths: x.split(lengths.tolist(), 1)), torch.tensor([1, 2])
    propagate_shapes(gm, (X, lengths), mode="fake")
    assert wrong_metadata(gm, (X, lengths)) is None


def test_the_size_of_a_kernels_workspace_may_be_unknown():
    lstm = nn.LSTM(3, 2)
    gm = make_fx(lambda x: lstm(x)[0])(X)
    propagate_shapes(gm, (X,), mode="symbolic")
    assert wrong_metadata(gm, (X,)) is None


def test_a_reshape_that_copies_rules_out_the_sizes_at_which_it_is_a_view():
    gm = torch.fx.symbolic_trace(lambda x, y: x.t().reshape_as(y))
    propagate_shapes(gm, (torch.ones(4, 3), torch.ones(4, 3)), mode="symbolic")
    assert recorded_inputs(gm).admits([torch.ones(5, 2), torch.ones(5, 2)])
    assert not recorded_inputs(gm).admits([torch.ones(4, 4), torch.ones(4, 4)])


def test_masked_channels_last_images_stay_so_when_they_are_joined():
    gm = torch.fx.symbolic_trace(lambda x, mask: torch.cat([x[mask]] * 2))
    args = torch.ones(3, 4, 2, 5).contiguous(memory_format=torch.channels_last), torch.tensor([True, False, True])
    propagate_shapes(gm, args, mode="symbolic")
    assert wrong_metadata(gm, args) is None


class Branching(nn.Module):
    def forward(self, x):
        return torch.cond(x.sum() > 0, lambda x: x.t().exp().t(), torch.neg, (x,))


def test_the_nodes_of_a_branch_are_read():
    gm = torch.export.export(Branching(), (X,)).module(check_guards=False)
    propagate_shapes(gm, (X,), mode="fake")
    assert wrong_metadata(gm, (X,)) is None
    (node,) = gm.true_graph_0.graph.find_nodes(op="call_function", target=torch.ops.aten.exp.default)
    resize(node, lambda size: 2)
    assert "exp (exp.default) has shape [2, 2]" in wrong_metadata(gm, (X,))


def annotates(gm, example_inputs):
    propagate_shapes(gm, tuple(example_inputs), mode="symbolic")


def annotates_with_the_examples_sizes(gm, example_inputs):
    annotates(gm, example_inputs)
    for node in gm.graph.nodes:
        if node.op.startswith("call") and (meta := node.meta.get("tensor_meta")):
            sizes = [size.node.hint if isinstance(size, torch.SymInt) else size for size in meta.shape]
            node.meta["tensor_meta"] = meta._replace(shape=sizes)


def test_any_pass_is_held_to_the_metadata_that_it_writes():
    programs = only("neg", "exp", symbolic=True)
    assert fxlab.check_pass(annotates, programs, ir="fx", budget=1, seed=0).fired
    finding = finding_of(annotates_with_the_examples_sizes, programs, ir="fx")
    assert (finding.kind, finding.operators, finding.caveat) == ("health", 1, "")
    assert "has shape" in str(reproduce(finding))
