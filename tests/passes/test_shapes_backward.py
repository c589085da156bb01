"""Layouts in backward graphs, and the guards that keep a symbolic layout true at other sizes."""

import pytest
import torch
import torch.nn.functional as F
from torch import fx

from fxlab.passes import propagate_shapes
from fxlab.testing import wrong_metadata
from tests.sweep import check_backward_shapes
from tests.sweep.cases import case_of

CALLS = {
    "layer_norm": lambda x, y: F.layer_norm(x, x.shape[-2:], y[0, 0]).permute(0, 3, 1, 2),
    "log_softmax": lambda x, y: x.log_softmax(1),
    "batch_norm": lambda x, y: F.batch_norm(x, None, None, training=True),
    "group_norm": lambda x, y: F.group_norm(x, 2),
    "glu": lambda x, y: F.glu(x, 1),
    "pad": lambda x, y: F.pad(x, (1, 1, 1, 1), "reflect"),
    "mse_loss": lambda x, y: F.mse_loss(x, y),
    "binary_cross_entropy": lambda x, y: F.binary_cross_entropy(x, y, reduction="none"),
    "rrelu": lambda x, y: F.rrelu(x.mT.contiguous().mT),
    "softshrink": lambda x, y: F.softshrink(x),
}


@pytest.mark.parametrize("name", CALLS)
def test_gradients_have_eagers_layouts(name):
    x = torch.rand(2, 4, 3, 5)
    case = case_of(name, CALLS[name], (x.contiguous(memory_format=torch.channels_last), x), {})
    assert check_backward_shapes.backward_of(case) is not None
    assert not list(check_backward_shapes.check(case))


def admits(fake, real):
    pairs = zip((*fake.shape, *fake.stride()), (*real.shape, *real.stride()))
    values = {size.node._expr: value for size, value in pairs if not isinstance(size, int)}
    return all(guard.expr.subs(values) for guard in fake.fake_mode.shape_env.guards)


def test_the_order_of_an_inputs_strides_is_guarded():
    gm, memory = fx.symbolic_trace(lambda x: x.sin()), torch.ones(400)
    propagate_shapes(gm, (memory.as_strided((3, 4), (20, 2)),), mode="symbolic")
    fake = next(iter(gm.graph.nodes)).meta["val"]
    assert admits(fake, memory.as_strided((5, 6), (40, 3)))
    assert not admits(fake, memory.as_strided((5, 6), (3, 40)))


@pytest.mark.parametrize("length", [lambda n: -n % 4, lambda n: 5 - n, lambda n: 3 // n + 2])
def test_a_size_computed_from_data_is_laid_out_as_in_the_general_case(length):
    gm, args = (
        fx.symbolic_trace(lambda x, n: x[: length(n.item())].permute(2, 1, 0).sin()),
        (torch.ones(6, 5, 4), torch.tensor(2)),
    )
    propagate_shapes(gm, args, mode="symbolic")
    assert wrong_metadata(gm, args) is None
