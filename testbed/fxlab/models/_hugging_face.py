"""Hugging Face architectures from small configs. Nothing is downloaded."""

from types import ModuleType

import torch
from torch import nn

from fxlab.models._seeding import Example

VOCABULARY = 101
TOKENS = 7


class FirstTensor(nn.Module):
    """Gives a model a plain tensor as its output."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        output = self.model(inputs)
        return output if isinstance(output, torch.Tensor) else next(x for x in output.values() if x.is_floating_point())


def import_transformers() -> ModuleType:
    try:
        import transformers
    except ModuleNotFoundError as error:
        if error.name != "transformers":
            raise
        message = "the Hugging Face models need the transformers package: pip install 'fxlab[transformers]'"
        raise ModuleNotFoundError(message, name="transformers") from error
    return transformers


def gpt2(*, layers: int = 2, width: int = 32, batch: int = 3) -> Example:
    """GPT-2 without its key-value cache, on token ids."""
    library = import_transformers()
    config = library.GPT2Config(
        vocab_size=VOCABULARY,
        n_positions=64,
        n_embd=width,
        n_layer=layers,
        n_head=4,
        bos_token_id=0,
        eos_token_id=0,
        use_cache=False,
    )
    return FirstTensor(library.GPT2Model(config)), (torch.randint(VOCABULARY, (batch, TOKENS)),)


def bert(*, layers: int = 2, width: int = 32, batch: int = 3) -> Example:
    """BERT without its pooler, on token ids."""
    library = import_transformers()
    config = library.BertConfig(
        vocab_size=VOCABULARY,
        hidden_size=width,
        num_hidden_layers=layers,
        num_attention_heads=4,
        intermediate_size=2 * width,
        max_position_embeddings=64,
    )
    model = library.BertModel(config, add_pooling_layer=False)
    return FirstTensor(model), (torch.randint(1, VOCABULARY, (batch, TOKENS)),)


def resnet(*, layers: int = 1, width: int = 8, batch: int = 2) -> Example:
    """A ResNet of two stages, each of `layers` basic blocks."""
    library = import_transformers()
    config = library.ResNetConfig(
        embedding_size=width, hidden_sizes=[width, 2 * width], depths=[layers, layers], layer_type="basic"
    )
    return FirstTensor(library.ResNetModel(config)), (torch.randn(batch, 3, 32, 32),)
