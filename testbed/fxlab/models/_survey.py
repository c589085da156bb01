"""Thirty more transformers architectures for images, sound, time series and text, each from a small config."""

from typing import Any

import torch

from fxlab.models._hugging_face import VOCABULARY, FirstTensor, import_transformers
from fxlab.models._seeding import Example

_ENCODER = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
_TEXT = {**_ENCODER, "vocab_size": VOCABULARY, "pad_token_id": 0}
_DECODER = {"vocab_size": VOCABULARY, "bos_token_id": 1, "eos_token_id": 2, "use_cache": False}
_SPEECH = {**_ENCODER, "conv_dim": (8, 8), "conv_stride": (5, 2), "conv_kernel": (10, 3), "num_conv_pos_embeddings": 8}
_STAGES = {"depths": [1, 2], "hidden_sizes": [8, 16]}
_PYRAMID = {**_STAGES, "num_encoder_blocks": 2, "patch_sizes": [7, 3], "strides": [4, 2]}
_WINDOWS = {"image_size": 32, "patch_size": 2, "embed_dim": 16, "depths": [2, 2]}
_SERIES = {"num_input_channels": 5, "context_length": 32, "patch_length": 8, "patch_stride": 8, "d_model": 16}
_IMAGE, _TOKENS = (3, 32, 32), None

# For each model's class: its config's options, and the shape of one sample of its input.
CONFIGS: dict[str, tuple[dict[str, Any], tuple[int, ...] | None]] = {
    "BeitModel": ({**_ENCODER, "image_size": 32, "patch_size": 8, "use_relative_position_bias": True}, _IMAGE),
    "BitModel": ({**_STAGES, "hidden_sizes": [32, 64], "embedding_size": 8, "num_groups": 2}, _IMAGE),
    "ConvNextV2Model": ({**_STAGES, "num_stages": 2}, _IMAGE),
    "CvtModel": ({"embed_dim": [8, 16, 16], "num_heads": [1, 2, 2], "depth": [1, 2, 3]}, (3, 64, 64)),
    "Dinov2Model": ({**_ENCODER, "image_size": 32, "patch_size": 8}, (3, 48, 48)),
    "EfficientNetModel": ({"width_coefficient": 0.25, "depth_coefficient": 0.25, "hidden_dim": 320}, (3, 64, 64)),
    "FocalNetModel": ({**_WINDOWS, **_STAGES, "focal_levels": [2, 2], "focal_windows": [3, 3]}, _IMAGE),
    "LevitModel": ({"image_size": 64, "hidden_sizes": [32, 48, 64], "depths": [1, 1, 1]}, (3, 64, 64)),
    "MobileNetV2Model": ({"depth_multiplier": 0.25}, (3, 64, 64)),
    "MobileViTModel": ({"hidden_sizes": [8, 8, 8], "neck_hidden_sizes": [8] * 7}, (3, 128, 128)),
    "PoolFormerModel": ({**_PYRAMID, "padding": [2, 1]}, _IMAGE),
    "RegNetModel": ({**_STAGES, "embedding_size": 8, "groups_width": 4}, _IMAGE),
    "SegformerModel": ({**_PYRAMID, "sr_ratios": [2, 1], "num_attention_heads": [1, 2]}, _IMAGE),
    "Swinv2Model": ({**_WINDOWS, "num_heads": [2, 4], "window_size": 4}, _IMAGE),
    "VideoMAEModel": ({**_ENCODER, "image_size": 16, "patch_size": 8, "num_frames": 4}, (4, 3, 16, 16)),
    "ASTModel": ({**_ENCODER, "max_length": 40, "num_mel_bins": 32}, (40, 32)),
    "DacModel": (
        {"encoder_hidden_size": 4, "decoder_hidden_size": 16, "downsampling_ratios": [2, 4], "n_codebooks": 2},
        (1, 256),
    ),
    "Wav2Vec2BertModel": ({**_ENCODER, "feature_projection_input_dim": 16}, (20, 16)),
    "PatchTSMixerModel": ({**_SERIES, "num_layers": 2}, (32, 5)),
    "PatchTSTModel": ({**_SERIES, "num_hidden_layers": 2, "ffn_dim": 32}, (32, 5)),
    "SEWModel": (_SPEECH, (200,)),
    "SpeechT5HifiGan": (
        {"model_in_dim": 8, "upsample_initial_channel": 16, "upsample_rates": [4, 4], "upsample_kernel_sizes": [8, 8]},
        (12, 8),
    ),
    "Wav2Vec2ConformerModel": (_SPEECH, (200,)),
    "WavLMModel": (_SPEECH, (200,)),
    "BloomModel": ({**_DECODER, "hidden_size": 32, "n_layer": 2, "n_head": 4}, _TOKENS),
    "ConvBertModel": ({**_TEXT, "embedding_size": 32}, _TOKENS),
    "DebertaV2Model": (
        {**_TEXT, "relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 8},
        _TOKENS,
    ),
    "FNetModel": (_TEXT, _TOKENS),
    "GPTJModel": ({**_DECODER, "n_embd": 32, "n_layer": 2, "n_head": 4, "rotary_dim": 4}, _TOKENS),
    "RwkvModel": ({**_DECODER, "hidden_size": 32, "num_hidden_layers": 2}, _TOKENS),
}


def surveyed(name: str, *, batch: int = 3) -> Example:
    options, shape = CONFIGS[name]
    model = getattr(import_transformers(), name)
    inputs = torch.randint(3, VOCABULARY, (batch, 7)) if shape is None else torch.randn(batch, *shape)
    return FirstTensor(model(model.config_class(**options))), (inputs,)
