"""The graphs to corrupt. Each source yields (label, graph, inputs)."""

import random
from itertools import count, cycle, product

import torch
from torch import fx, nn
from torch.fx.experimental.proxy_tensor import make_fx

from fxgen.grow.generation import random_program
from fxgen.strategies import make_settings

MASKS = {"-1e4": -1e4, "-1e9": -1e9, "finfo.min": torch.finfo(torch.float32).min}
_WIDTH, _TOKENS, _DEPTH = 16, 6, 300


def generated(seed):
    settings = make_settings(max_ops=20)
    for number in count():
        program = random_program(settings, random.Random(f"{seed}/{number}"))
        args, kwargs = program.example()
        if not any(step.op == "cond" for step in program.steps):  # eager compiles each, at a second apiece
            yield f"program {number}", program.graph(), [*args, *kwargs.values()]


def _hugging_face(name):
    import transformers

    sizes = {"vocab_size": 50, "hidden_size": _WIDTH, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 32} if name != "gpt2" else {"bos_token_id": 0, "eos_token_id": 0}
    config = transformers.AutoConfig.for_model(name, **sizes, use_cache=False, initializer_range=0.3)
    model = transformers.AutoModel.from_config(config, attn_implementation="eager").eval()
    return lambda x, mask: model(inputs_embeds=x, attention_mask=mask[:, None]).last_hidden_state


def _encoder(_):
    layer = nn.TransformerEncoderLayer(_WIDTH, 2, 32, batch_first=True, dropout=0.0)
    model = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    return lambda x, mask: model(x, mask.repeat_interleave(2, 0))


_MODELS = {"bert": _hugging_face, "gpt2": _hugging_face, "llama": _hugging_face, "nn.TransformerEncoder": _encoder}


def _masked_model(name, fill):
    model = _MODELS[name](name)
    # Causal, and the second sequence is padded. The mask is computed in the graph, as models do it.
    keep = torch.ones(2, _TOKENS, _TOKENS).tril()
    keep[1, :, -2:] = 0
    inputs = [torch.randn(2, _TOKENS, _WIDTH), keep]
    with torch.no_grad():
        gm = make_fx(lambda x, keep: model(x, (1.0 - keep) * fill), _error_on_data_dependent_ops=False)(*inputs)
    return gm, inputs


def masked_models(seed):
    torch.manual_seed(seed)
    return cycle(
        [(f"{name}, mask {mask}", *_masked_model(name, MASKS[mask])) for name, mask in product(_MODELS, MASKS)]
    )


class _Chain(nn.Module):
    def __init__(self, block):
        super().__init__()
        self.block = block
        self.weights = nn.Parameter(torch.randn(_DEPTH, _WIDTH, _WIDTH) * (2 / _WIDTH) ** 0.5)

    def forward(self, x):
        for layer in range(_DEPTH):
            x = self.block(x, self.weights[layer])
        return x


_BLOCKS = {
    "plain": lambda x, w: torch.relu(x @ w),
    "residual": lambda x, w: x + 0.05 * (torch.relu(x @ w) @ w.t()).tanh(),
    "normalised": lambda x, w: nn.functional.layer_norm(x + 0.2 * torch.relu(x @ w), (_WIDTH,)),
    "gated": lambda x, w: x - 0.1 * torch.relu(x @ w) * (x @ w.t()).sigmoid() * x.tanh(),
}


def chains(seed):
    torch.manual_seed(seed)
    made = [(name, fx.symbolic_trace(_Chain(block)), [torch.randn(4, _WIDTH)]) for name, block in _BLOCKS.items()]
    return cycle(made)


SOURCES = {"generated": generated, "masked models": masked_models, "300-layer chains": chains}
