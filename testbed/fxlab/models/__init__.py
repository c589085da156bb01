"""Real models to check and time. Each builder returns a module in eval mode and its example arguments.

Builders take keyword options: `device`, `layers`, `width` and `batch`. The same options give the same
weights and inputs, and building leaves the global random state as it was.
"""

from fxlab.models import _builtin, _hugging_face
from fxlab.models._seeding import Builder, seeded

__all__ = ["HUGGING_FACE", "MODELS"]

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
