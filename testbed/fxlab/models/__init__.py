"""Real models to check and time. Each builder returns a module in eval mode and its example arguments.

Builders take keyword options: `device`, `layers`, `width` and `batch`. The same options give the same
weights and inputs, and building leaves the global random state as it was.
"""

from functools import partial

from fxlab.models import _architectures, _builtin, _hugging_face, _survey
from fxlab.models._seeding import Builder, seeded

__all__ = ["ARCHITECTURES", "HELD_OUT", "HUGGING_FACE", "MODELS", "REAL_DEPTH", "SURVEY"]

MODELS: dict[str, Builder] = {
    "transformer-encoder": seeded(_builtin.transformer_encoder),
    "lstm": seeded(_builtin.lstm),
    "conv-bn": seeded(_builtin.conv_bn),
}

HUGGING_FACE: dict[str, Builder] = {
    "gpt2": seeded(_hugging_face.gpt2),
    "bert": seeded(_hugging_face.bert),
    "resnet": seeded(_hugging_face.resnet),
}

ARCHITECTURES: dict[str, Builder] = {
    "llama": seeded(_architectures.llama),
    "llama-decode": seeded(_architectures.llama_decode),
    "gpt2": seeded(_architectures.gpt2),
    "t5": seeded(_architectures.t5),
    "mixtral": seeded(_architectures.mixtral),
    "whisper": seeded(_architectures.whisper),
    "vit": seeded(_architectures.vit),
    "mamba": seeded(_architectures.mamba),
    "swin": seeded(_architectures.swin),
    "detr": seeded(_architectures.detr),
    "wav2vec2": seeded(_architectures.wav2vec2),
}

# The `layers` that gives an architecture as many blocks as a well-known checkpoint of it has.
REAL_DEPTH: dict[str, int] = {
    "llama": 32,  # Llama 3 8B
    "llama-decode": 32,
    "gpt2": 12,
    "t5": 12,  # T5-base
    "mixtral": 32,  # Mixtral 8x7B
    "whisper": 12,  # Whisper small
    "vit": 12,  # ViT-B
    "mamba": 24,  # Mamba 130M
    "swin": 6,  # Swin-T's twelve blocks, here in two stages
    "detr": 6,
    "wav2vec2": 12,  # the base model
}

# These have fixed depths and widths.
SURVEY: dict[str, Builder] = {name: seeded(partial(_survey.surveyed, name)) for name in _survey.CONFIGS}
# Never profile these: the published figure for unseen models comes from them.
HELD_OUT = tuple(SURVEY)[2::3]
