"""Eleven transformers architectures with their heads and masks, as users call them. Nothing is downloaded."""

from typing import Any

import torch
from torch import nn

from fxlab.models._hugging_face import TOKENS, VOCABULARY, import_transformers
from fxlab.models._seeding import Example

_HEADS = 4
_SPECIAL_TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}


class ByKeyword(nn.Module):
    """Passes positional tensors to a model under their names, and returns its logits."""

    def __init__(self, model: nn.Module, *names: str) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs))).logits


class DecodeStep(nn.Module):
    """One step on a key-value cache that comes and goes as two tensors, each with a row for every layer."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> tuple[torch.Tensor, ...]:
        cache = import_transformers().DynamicCache()
        for layer in range(self.model.config.num_hidden_layers):  # type: ignore[union-attr, arg-type]
            cache.update(keys[layer], values[layer], layer)
        # By position, because releases of transformers name the cache's parameter differently.
        logits = self.model(tokens, None, None, cache, use_cache=True).logits
        new_keys = torch.stack([layer.keys for layer in cache.layers])
        new_values = torch.stack([layer.values for layer in cache.layers])
        return logits, new_keys, new_values


def _tokens(batch: int, length: int = TOKENS) -> torch.Tensor:
    return torch.randint(3, VOCABULARY, (batch, length))


def _padded_text(batch: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Token ids, and an attention mask that hides the end of the first row."""
    mask = torch.ones(batch, TOKENS, dtype=torch.long)
    mask[0, -2:] = 0
    return _tokens(batch), mask


def _on_text(model: nn.Module, batch: int) -> Example:
    return ByKeyword(model, "input_ids", "attention_mask"), _padded_text(batch)


def _encoder_options(layers: int, width: int) -> dict[str, Any]:
    return {
        "hidden_size": width,
        "intermediate_size": 2 * width,
        "num_hidden_layers": layers,
        "num_attention_heads": _HEADS,
    }


def _decoder_options(layers: int, width: int) -> dict[str, Any]:
    shape = {"vocab_size": VOCABULARY, "num_key_value_heads": _HEADS // 2, "max_position_embeddings": 64}
    return {**_encoder_options(layers, width), **shape, **_SPECIAL_TOKENS, "use_cache": False}


def _encoder_decoder_options(layers: int, width: int) -> dict[str, Any]:
    each_side = {"layers": layers, "attention_heads": _HEADS, "ffn_dim": 2 * width}
    options = {f"{side}_{name}": value for side in ("encoder", "decoder") for name, value in each_side.items()}
    return {**options, "d_model": width}


def llama(*, layers: int = 2, width: int = 32, batch: int = 3) -> Example:
    """Llama on padded text, without a cache."""
    library = import_transformers()
    return _on_text(library.LlamaForCausalLM(library.LlamaConfig(**_decoder_options(layers, width))), batch)


def llama_decode(*, layers: int = 2, width: int = 32, batch: int = 3) -> Example:
    """Llama on one new token and a cache. It returns the logits and the longer keys and values."""
    library = import_transformers()
    model = library.LlamaForCausalLM(library.LlamaConfig(**_decoder_options(layers, width)))
    keys, values = (torch.randn(layers, batch, _HEADS // 2, TOKENS, width // _HEADS) for _ in range(2))
    return DecodeStep(model), (_tokens(batch, 1), keys, values)


def gpt2(*, layers: int = 2, width: int = 32, batch: int = 3) -> Example:
    """GPT-2 with its language-model head, on padded text."""
    library = import_transformers()
    sizes = {"n_positions": 64, "n_embd": width, "n_layer": layers, "n_head": _HEADS}
    config = library.GPT2Config(vocab_size=VOCABULARY, use_cache=False, **sizes, **_SPECIAL_TOKENS)
    return _on_text(library.GPT2LMHeadModel(config), batch)


def t5(*, layers: int = 2, width: int = 32, batch: int = 3) -> Example:
    """T5 with `layers` blocks on each side, on padded text and five decoder tokens."""
    library = import_transformers()
    config = library.T5Config(
        vocab_size=VOCABULARY,
        d_model=width,
        d_kv=width // _HEADS,
        d_ff=2 * width,
        num_layers=layers,
        num_heads=_HEADS,
        use_cache=False,
    )
    model = ByKeyword(library.T5ForConditionalGeneration(config), "input_ids", "attention_mask", "decoder_input_ids")
    return model, (*_padded_text(batch), _tokens(batch, 5))


def mixtral(*, layers: int = 2, width: int = 32, batch: int = 3) -> Example:
    """Mixtral, sending each token to two of four experts."""
    library = import_transformers()
    config = library.MixtralConfig(**_decoder_options(layers, width), num_local_experts=4, num_experts_per_tok=2)
    return _on_text(library.MixtralForCausalLM(config), batch)


def whisper(*, layers: int = 2, width: int = 32, batch: int = 3) -> Example:
    """Whisper with `layers` blocks on each side, on a spectrogram of 24 frames and five decoder tokens."""
    library = import_transformers()
    config = library.WhisperConfig(
        vocab_size=VOCABULARY,
        num_mel_bins=10,
        max_source_positions=12,
        max_target_positions=64,
        decoder_start_token_id=1,
        begin_suppress_tokens=None,
        use_cache=False,
        **_encoder_decoder_options(layers, width),
        **_SPECIAL_TOKENS,
    )
    model = ByKeyword(library.WhisperForConditionalGeneration(config), "input_features", "decoder_input_ids")
    return model, (torch.randn(batch, 10, 24), _tokens(batch, 5))


def vit(*, layers: int = 2, width: int = 32, batch: int = 3) -> Example:
    """A Vision Transformer classifier on nine patches."""
    library = import_transformers()
    config = library.ViTConfig(**_encoder_options(layers, width), image_size=24, patch_size=8, num_labels=5)
    return ByKeyword(library.ViTForImageClassification(config), "pixel_values"), (torch.randn(batch, 3, 24, 24),)


def mamba(*, layers: int = 2, width: int = 32, batch: int = 3) -> Example:
    """Mamba, whose scan is a Python loop over the tokens."""
    library = import_transformers()
    config = library.MambaConfig(
        vocab_size=VOCABULARY, hidden_size=width, state_size=4, num_hidden_layers=layers, use_cache=False
    )
    return ByKeyword(library.MambaForCausalLM(config), "input_ids"), (_tokens(batch),)


def swin(*, layers: int = 2, width: int = 16, batch: int = 3) -> Example:
    """A Swin classifier of two stages, each of `layers` blocks. Every second block shifts its windows."""
    library = import_transformers()
    config = library.SwinConfig(
        image_size=32, patch_size=2, embed_dim=width, depths=[layers, layers], num_heads=[2, 4], window_size=4
    )
    return ByKeyword(library.SwinForImageClassification(config), "pixel_values"), (torch.randn(batch, 3, 32, 32),)


def detr(*, layers: int = 2, width: int = 32, batch: int = 3) -> Example:
    """DETR with `layers` blocks on each side, over a ResNet of two stages."""
    library = import_transformers()
    backbone = library.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic", out_features=["stage2"]
    )
    config = library.DetrConfig(
        backbone_config=backbone, num_queries=5, num_labels=6, **_encoder_decoder_options(layers, width)
    )
    return ByKeyword(library.DetrForObjectDetection(config), "pixel_values"), (torch.randn(batch, 3, 32, 40),)


def wav2vec2(*, layers: int = 2, width: int = 32, batch: int = 3) -> Example:
    """Wav2Vec2 with a CTC head, on 200 samples of sound."""
    library = import_transformers()
    config = library.Wav2Vec2Config(
        vocab_size=VOCABULARY,
        conv_dim=(8, 8),
        conv_stride=(5, 2),
        conv_kernel=(10, 3),
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
        **_encoder_options(layers, width),
    )
    return ByKeyword(library.Wav2Vec2ForCTC(config), "input_values"), (torch.randn(batch, 200),)
