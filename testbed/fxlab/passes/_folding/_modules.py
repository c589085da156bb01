"""The effects of calling a module, and the tensors that a module holds."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import Node
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.dropout import _DropoutNd
from torch.nn.modules.lazy import LazyModuleMixin
from torch.utils._pytree import tree_leaves

from fxlab.passes._folding._effects import CallEffects, Purity, unknown_effects

_MAY_RETURN_INPUT = (nn.Identity, nn.Flatten, nn.Unflatten, nn.Sequential, nn.ChannelShuffle, _DropoutNd)
_ALWAYS_RANDOM = (nn.FractionalMaxPool2d, nn.FractionalMaxPool3d)
_BOOKKEEPING = frozenset(vars(nn.Module()))
_TORCH_FUNCTIONS = ("torch", "torch.nn.functional", "torch._C._nn")


def _plain_attributes(module: nn.Module) -> list[Any]:
    return [value for name, value in vars(module).items() if name not in _BOOKKEEPING]


def _own_tensors(module: nn.Module) -> Iterator[Tensor]:
    for value in (*module._parameters.values(), *module._buffers.values(), *_plain_attributes(module)):
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple | dict) and not isinstance(module, torch.fx.GraphModule):
            yield from (leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor))


def tensors_of(value: Any) -> tuple[Tensor, ...]:
    """Every tensor that an attribute is or holds."""
    if isinstance(value, Tensor):
        return (value,)
    if isinstance(value, nn.Module):
        return tuple(tensor for module in value.modules() for tensor in _own_tensors(module))
    return tuple(leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor))


def is_customised(module: nn.Module) -> bool:
    """Whether a call runs code other than the `forward` of the module's class."""
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or "forward" in vars(module)
        or getattr(module, "_is_impure", False)
    )


def is_export_guard(module: nn.Module) -> bool:
    """Whether this is the module in which export checks a program's inputs."""
    return type(module).__name__ == "GuardsFn" and type(module).__module__.startswith("torch.export")


def _is_standard(module: nn.Module) -> bool:
    return (
        type(module).__module__.startswith("torch.nn.modules.")
        and not isinstance(module, LazyModuleMixin)
        and not is_customised(module)
        # A transformer layer takes any function as its activation.
        and all(getattr(f, "__module__", None) in _TORCH_FUNCTIONS for f in _plain_attributes(module) if callable(f))
    )


def _draws_in_training(module: nn.Module) -> bool:
    if isinstance(module, nn.MultiheadAttention | nn.RNNBase):
        return module.dropout > 0
    return isinstance(module, nn.RReLU) or (isinstance(module, _DropoutNd) and 0 < module.p < 1)


def follows_mode(module: nn.Module) -> bool:
    """Whether one of torch's own modules does something else in training."""
    return _draws_in_training(module) or (isinstance(module, _NormBase) and module.track_running_stats)


def module_effects(node: Node, module: nn.Module, *, may_train: bool) -> CallEffects:
    """With `may_train`, the answer also holds after a later `module.train()`."""
    if is_export_guard(module):
        return CallEffects(Purity.EFFECT)
    parts = list(module.modules())
    if not all(map(_is_standard, parts)):
        return unknown_effects(node, tensors_of(module))
    kind = Purity.PURE
    written: list[Tensor] = []
    for part in parts:
        training = part.training or may_train
        if isinstance(part, _ALWAYS_RANDOM) or (training and _draws_in_training(part)):
            kind = Purity.EFFECT
        if training and isinstance(part, _NormBase):
            written += part.buffers()
        if isinstance(part, nn.Embedding | nn.EmbeddingBag) and part.max_norm is not None:
            written.append(part.weight)
    inputs = tuple(node.all_input_nodes)
    in_place = any(vars(part).get("inplace") for part in parts)
    # Active dropout copies, but a module that can be switched to training can be switched back.
    copies = isinstance(module, _DropoutNd) and module.training and module.p > 0 and not may_train
    return CallEffects(
        Purity.EFFECT if written else kind,
        aliases=inputs if in_place or (isinstance(module, _MAY_RETURN_INPUT) and not copies) else (),
        writes=inputs if in_place else (),
        reads_state=tensors_of(module),
        writes_state=tuple(written),
    )
