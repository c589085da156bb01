import sys

import pytest
import torch
from torch.utils._pytree import tree_leaves

from fxlab.models import ARCHITECTURES, HUGGING_FACE, MODELS, REAL_DEPTH, SURVEY


@pytest.fixture(params=[*MODELS, *HUGGING_FACE])
def build(request):
    if request.param in HUGGING_FACE:
        pytest.importorskip("transformers")
    return (MODELS | HUGGING_FACE)[request.param]


def test_a_builder_is_repeatable_and_leaves_the_random_state_alone(build):
    before = torch.get_rng_state()
    module, args = build()
    assert torch.equal(before, torch.get_rng_state())
    torch.rand(1)
    twin, twin_args = build()
    torch.testing.assert_close(module(*args), twin(*twin_args), rtol=0, atol=0)


def test_a_model_is_in_eval_mode_and_returns_finite_tensors(build):
    module, args = build()
    assert not any(part.training for part in module.modules())
    assert all(type(leaf) is torch.Tensor and leaf.isfinite().all() for leaf in tree_leaves(module(*args)))


def test_layers_and_device_are_honoured(build):
    module, args = build(layers=3, device="meta")
    assert len(list(module.parameters())) > len(list(build(layers=2)[0].parameters()))
    assert {tensor.device.type for tensor in [*module.parameters(), *module.buffers(), *args]} == {"meta"}


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_an_architecture_runs_and_has_a_real_depth(name):
    pytest.importorskip("transformers")
    module, args = ARCHITECTURES[name](layers=1)
    assert all(leaf.isfinite().all() for leaf in tree_leaves(module(*args)))
    deep, _ = ARCHITECTURES[name](layers=REAL_DEPTH[name])
    assert len(list(deep.parameters())) > 2 * len(list(module.parameters()))


@pytest.mark.parametrize("name", list(SURVEY)[::7])
def test_a_surveyed_model_returns_a_row_for_each_sample(name):
    pytest.importorskip("transformers")
    module, args = SURVEY[name](batch=2)
    assert len(module(*args)) == 2


def test_a_size_below_one_is_refused():
    with pytest.raises(ValueError, match="layers must be at least 1"):
        MODELS["conv-bn"](layers=0)


def test_missing_transformers_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install 'fxlab\[transformers\]'"):
        HUGGING_FACE["gpt2"]()
