"""Real models, traced at one size and replayed at others."""

import warnings

import pytest
import torch
from torch import nn

from fxlab.tracing import TraceWarning, trace


def replays_like_eager(model, make_inputs, *, branches=0):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        traced = trace(model, kwargs=make_inputs(2, 5))
    frozen = [str(warning.message) for warning in caught if warning.category is TraceWarning]
    assert len(frozen) <= branches, frozen
    assert all("a branch's condition" in message for message in frozen)
    for size in [(3, 7), (4, 4)]:
        inputs = make_inputs(*size)
        torch.manual_seed(0)
        actual = traced(**inputs)
        torch.manual_seed(0)
        expected = model(**inputs)
        assert type(actual) is type(expected)
        yield actual, expected


def padding(batch, length):
    return torch.arange(length).expand(batch, -1) >= length - torch.arange(batch)[:, None]


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("padded", [False, True])
def test_transformer_encoder(training, padded):
    def inputs(batch, length):
        return {
            "src": torch.randn(batch, length, 8),
            "src_key_padding_mask": padding(batch, length) if padded else None,
        }

    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2).train(training)
    with torch.set_grad_enabled(training):
        for actual, expected in replays_like_eager(model, inputs):
            torch.testing.assert_close(actual, expected)


def test_lstm():
    def inputs(batch, length):
        return {"hx": (torch.randn(4, batch, 4), torch.randn(4, batch, 4)), "input": torch.randn(length, batch, 3)}

    for actual, expected in replays_like_eager(nn.LSTM(3, 4, num_layers=2, bidirectional=True), inputs):
        torch.testing.assert_close(actual, expected)


@pytest.fixture
def transformers():
    return pytest.importorskip("transformers")


def tokens(batch, length):
    return {"attention_mask": (~padding(batch, length)).long(), "input_ids": torch.randint(50, (batch, length))}


def test_gpt2(transformers):
    config = transformers.GPT2Config(vocab_size=50, n_embd=16, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0)
    for actual, expected in replays_like_eager(transformers.GPT2LMHeadModel(config).eval(), tokens, branches=8):
        torch.testing.assert_close(actual.logits, expected.logits)
        torch.testing.assert_close(list(actual.past_key_values), list(expected.past_key_values))


def test_bert(transformers):
    config = transformers.BertConfig(
        vocab_size=50, hidden_size=16, num_hidden_layers=2, num_attention_heads=2, intermediate_size=32
    )
    for actual, expected in replays_like_eager(transformers.BertModel(config), tokens, branches=8):
        torch.testing.assert_close(dict(actual), dict(expected))


def test_resnet(transformers):
    def images(batch, length):
        return {"pixel_values": torch.randn(batch, 3, 8 * length, 32)}

    model = transformers.ResNetModel(transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1]))
    for actual, expected in replays_like_eager(model, images):
        torch.testing.assert_close(dict(actual), dict(expected))
