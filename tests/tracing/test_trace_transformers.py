"""Eleven transformers architectures after tracing, and decoding with a cache that grows."""

import copy
import functools
import inspect

import pytest
import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from fxlab.models import ARCHITECTURES
from fxlab.passes import propagate_shapes
from fxlab.tracing import GuardError
from tests.tracing.helpers import quiet_trace, reloaded

transformers = pytest.importorskip("transformers")
each_architecture = pytest.mark.parametrize("name", ARCHITECTURES)
FIXED_BATCH = {"detr"}  # it looks up its position embeddings in a cache, by shape


@functools.cache
def example(name, batch=3):
    return ARCHITECTURES[name](layers=1, batch=batch)


@functools.cache
def traced(name):
    return quiet_trace(*example(name))


@each_architecture
def test_a_loaded_trace_runs_like_eager_at_another_batch_size(name):
    (model, _), (_, args) = example(name), example(name, batch=3 if name in FIXED_BATCH else 2)
    torch.testing.assert_close(reloaded(traced(name))(*args), model(*args), rtol=0, atol=0)


@each_architecture
def test_a_trace_can_be_exported(name):
    model, args = example(name)
    others = [arg.flip(0) for arg in args]
    torch.testing.assert_close(torch.export.export(traced(name), args).module()(*others), model(*others))


@each_architecture
def test_a_trace_takes_symbolic_shapes(name):
    model, args = example(name)
    logits = tree_leaves(propagate_shapes(copy.deepcopy(traced(name)), args, mode="symbolic"))[0]
    hints = tuple(size if isinstance(size, int) else size.node.hint for size in logits.shape)
    assert hints == tree_leaves(model(*args))[0].shape
    assert name in FIXED_BATCH or logits.shape[0].node.expr.is_Symbol


@pytest.mark.parametrize("name", ["llama-decode", "mixtral"])
def test_a_trace_compiles_as_one_graph(name):
    model, args = example(name)
    torch.testing.assert_close(torch.compile(traced(name), fullgraph=True, backend="eager")(*args), model(*args))


def language_model(kind):
    options = {"vocab_size": 50, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
    options |= {"num_attention_heads": 2, "num_key_value_heads": 1, "bos_token_id": 0, "eos_token_id": 0}
    config = transformers.AutoConfig.for_model(kind, **options, **({"sliding_window": 6} if kind == "mistral" else {}))
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


class Step(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, tokens, cache):
        name = "cache" if "cache" in inspect.signature(self.model.forward).parameters else "past_key_values"
        return self.model(tokens, use_cache=True, **{name: cache})


def prefilled(model, length):
    cache = transformers.DynamicCache(config=model.config)
    with torch.no_grad():
        Step(model)(torch.arange(2 * length).view(2, length), cache)
    return cache


def decodes_like_eager(step, model, cache, steps=4):
    """`step(tokens)` must extend `cache` as eager extends a copy of it."""
    eagers, tokens = copy.deepcopy(cache), torch.tensor([[1], [2]])
    for _ in range(steps):
        with torch.no_grad():
            logits = step(tokens).logits
            torch.testing.assert_close(logits, Step(model)(tokens, eagers).logits)
        tokens = logits.argmax(-1)
    torch.testing.assert_close(list(cache), list(eagers))


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
@pytest.mark.parametrize("afterwards", [lambda traced: traced, reloaded])
def test_one_trace_decodes_with_any_cache(kind, afterwards):
    model = language_model(kind)
    step = afterwards(quiet_trace(Step(model), (torch.tensor([[3], [4]]), prefilled(model, 3))))
    cache = prefilled(model, 5)
    decodes_like_eager(lambda tokens: step(tokens, cache), model, cache)
    with pytest.raises(GuardError):
        step(torch.tensor([[3], [4]]), transformers.DynamicCache(config=model.config))


def test_a_sliding_window_decodes_once_it_is_full():
    model = language_model("mistral")
    cache = prefilled(model, 7)
    with torch.no_grad():
        step = quiet_trace(Step(model), (torch.tensor([[3], [4]]), cache))
    decodes_like_eager(lambda tokens: step(tokens, cache), model, cache)


def test_a_cache_in_a_closure_grows():
    model = language_model("llama")
    cache = prefilled(model, 3)
    with torch.no_grad():
        step = quiet_trace(lambda tokens: Step(model)(tokens, cache), torch.tensor([[3], [4]]))
    decodes_like_eager(step, model, cache)


def test_a_traced_prefill_fills_an_empty_cache():
    model, cache = language_model("llama"), transformers.DynamicCache()
    with torch.no_grad():
        prefill = quiet_trace(Step(model), (torch.ones(2, 3, dtype=torch.long), transformers.DynamicCache()))
        prefill(torch.arange(10).view(2, 5), cache)
    torch.testing.assert_close(list(cache), list(prefilled(model, 5)))
    decodes_like_eager(lambda tokens: Step(model)(tokens, cache), model, cache, steps=1)


def test_a_decode_step_can_be_exported_and_takes_symbolic_shapes():
    from transformers.integrations.executorch import register_dynamic_cache_export_support

    register_dynamic_cache_export_support()
    model, tokens = language_model("llama"), torch.tensor([[3], [4]])
    step, cache = quiet_trace(Step(model), (tokens, prefilled(model, 3))), prefilled(model, 3)
    grown = propagate_shapes(copy.deepcopy(step), (tokens, cache), mode="symbolic")
    assert str(tree_leaves(grown)[-1].size(2)).endswith(" + 1")
    assert cache.get_seq_length() == 3
    actual = torch.export.export(step, (tokens, cache)).module()(tokens, cache)
    torch.testing.assert_close(tree_leaves(actual), tree_leaves(Step(model)(tokens, prefilled(model, 3))))
