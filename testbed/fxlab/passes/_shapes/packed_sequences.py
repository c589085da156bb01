"""The functions on packed sequences. Their kernels read the batch sizes, and PyTorch has no fake ones."""

from collections.abc import Sequence
from typing import Any

import torch

from fxlab.passes._shapes.standins import computed_from
from fxlab.passes._shapes.symbols import unknown_size

_RECURRENT = ("gru", "lstm", "rnn_tanh", "rnn_relu")


def emulate(name: str, args: Sequence[Any]) -> Any:
    """None for any other call."""
    if name in _RECURRENT and len(args) == 9 and isinstance(args[3], (list, tuple)):
        return _recurrent(*args)
    return _padded(*args) if name == "_pad_packed_sequence" and len(args) == 5 else None


def _recurrent(data: torch.Tensor, _batch_sizes: Any, state: Any, weights: Any, *settings: Any) -> Any:
    states = [state] if isinstance(state, torch.Tensor) else list(state)
    directions = 2 if settings[-1] else 1
    torch._check(data.shape[1] == weights[0].shape[1], lambda: "the data is not as wide as the first layer's input")
    shapes = (data.shape[0], directions * states[0].shape[-1]), *(each.shape for each in states)
    return tuple(computed_from(data.new_empty(shape), [data, *states, *weights]) for shape in shapes)


def _padded(data: Any, batch_sizes: torch.Tensor, batch_first: bool, _padding: float, total_length: Any) -> Any:
    batch = unknown_size(data.fake_mode.shape_env)
    steps = total_length if total_length > 0 else batch_sizes.shape[0]
    padded = computed_from(data.new_empty(steps, batch, *data.shape[1:]), [data])
    return padded.transpose(0, 1) if batch_first else padded, batch_sizes.new_empty(batch)
