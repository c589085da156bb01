"""A folded module raises once a weight that it still reads has changed without the constants made from it."""

import copy
import pickle

import pytest
import torch

from fxlab.passes import FoldError
from tests.passes.folding_support import Net, X, trace
from tests.passes.test_fold_conditions import IRS, biased, folded

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize("ir", IRS)
def test_loading_a_weight_without_its_constants_raises(ir, assign):
    module = folded(IRS[ir](biased()))
    expected, state = module(X), copy.deepcopy(module.state_dict())
    name = next(name for name, value in state.items() if value.shape == (3, 3) and "folded" not in name)
    module.load_state_dict(state | {name: state[name].flip(1)}, assign=assign)
    with pytest.raises(FoldError, match="has changed since"):
        module(X)
    module.load_state_dict(state, assign=assign)
    torch.testing.assert_close(module(X), expected)


@pytest.mark.parametrize("then", [lambda gm: gm, copy.deepcopy, lambda gm: pickle.loads(pickle.dumps(gm))])
@pytest.mark.parametrize("body", [lambda m, x: x * m.w + m.w.exp(), lambda m, x: x * m.w + m.w.sum().item()])
def test_an_update_in_place_raises(body, then):
    module = then(folded(trace(Net(body))))
    module(X)
    with torch.no_grad():
        module.w.mul_(2)
    with pytest.raises(FoldError, match="'w' has changed"):
        module(X)


def test_another_checkpoint_of_the_folded_module_and_a_cast_work():
    other = biased()
    other.w.data.add_(1)
    module = folded(trace(biased()))
    module.load_state_dict(folded(trace(other)).state_dict())
    torch.testing.assert_close(module(X), other(X))
    torch.testing.assert_close(module.double()(X.double()).float(), other(X))


@pytest.mark.parametrize(
    "constant", [lambda w: w.t(), lambda w: torch.ones_like(w) * w.size(0), lambda w: w.new_ones(w.shape)]
)
def test_a_weight_may_change_if_its_constants_are_views_or_need_only_its_shape(constant):
    net = Net(lambda m, x: x * m.w + constant(m.w))
    module = folded(trace(net))
    with torch.no_grad():
        net.w.mul_(2)
        torch.testing.assert_close(module(X), net(X))
