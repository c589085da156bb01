"""The checks that make a folded module raise where its constants would give a wrong result. Stored files name them."""

import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx._symbolic_trace import is_fx_symbolic_tracing
from torch.utils._pytree import tree_leaves

from fxlab._checked import Forward, Modes, submodule
from fxlab.passes._folding._memory import PLAIN_TENSORS, Storages


class FoldError(RuntimeError):
    """A folded or split module was used in a way that its stored constants don't hold for."""


class Originals:
    """Weak references, by path, to what the captured model may still hold. A copy shares nothing with that model."""

    def __init__(self, values: dict[str, Any] | None = None) -> None:
        self._references = {path: weakref.ref(value) for path, value in (values or {}).items()}

    def get(self, path: str) -> Any:
        return self._references[path]() if path in self._references else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Originals, ()


def _own_tensor(module: nn.Module, path: str) -> Tensor | None:
    *parents, name = path.split(".")
    owner = submodule(module, parents) if parents else module
    if owner is None:
        return None
    return owner._parameters[name] if name in owner._parameters else owner._buffers.get(name)


def _listed(names: list[str]) -> str:
    return ", ".join([repr(name) for name in names[:5]]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


@dataclass(frozen=True)
class FoldedModes(Modes):
    """Also minds the modules that folding removed, which `train()` on the captured model reaches."""

    originals: Originals = field(default_factory=Originals)

    def run(self, forward: Forward, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for path, training in self.training.items():
            original = self.originals.get(path)
            if original is not None and original.training != training:
                raise self.refusal(path)
        return super().run(forward, module, args, kwargs)


@dataclass(frozen=True)
class NoAutocast:
    calls: dict[str, set[tuple[str, torch.dtype]]]  # a folded call -> the devices and dtypes whose autocast changes it

    def run(self, forward: Forward, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if torch.is_autocast_enabled("cpu") or torch._C._is_any_autocast_enabled():
            homes = {buffer.device.type for buffer in module._buffers.values() if buffer is not None}  # after `to`
            changed = [
                name
                for name, settings in self.calls.items()
                for device, dtype in settings
                for each in {device, *homes}
                if torch.is_autocast_enabled(each) and torch.get_autocast_dtype(each) == dtype
            ]
            if changed:
                raise FoldError(
                    f"autocast would change the result of {_listed(changed)}, which was computed without it. "
                    "Keep those calls in the graph with constraint_fn, or put the autocast region inside the model"
                )
        return forward(module, *args, **kwargs)


@dataclass(frozen=True)
class NoWriteThroughInputs:
    """For a graph that may write to its inputs. Passing it a weight that it only reads is fine."""

    paths: tuple[str, ...]
    storages: Originals

    def run(self, forward: Forward, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if torch.compiler.is_compiling():  # there is no memory to look at
            return forward(module, *args, **kwargs)
        with torch._C.DisableTorchFunction():
            memory = Storages(weight for path in self.paths for weight in self._weights(module, path))
            shared = [each for each in tree_leaves((args, kwargs)) if type(each) in PLAIN_TENSORS and each in memory]
            before = [(_version(each), each.detach().clone()) for each in shared]
        result = forward(module, *args, **kwargs)
        for tensor, (version, old) in zip(shared, before):
            if _version(tensor) != version or not torch.allclose(tensor, old, 0, 0, equal_nan=True):
                written = Storages([tensor])
                paths = [path for path in self.paths if any(each in written for each in self._weights(module, path))]
                raise FoldError(
                    f"the graph wrote to an input that shares memory with {_listed(paths)}, so the constants "
                    "computed from that weight are out of date. Pass a copy of the input"
                )
        return result

    def _weights(self, module: nn.Module, path: str) -> Iterator[Tensor | torch.UntypedStorage]:
        found: tuple[Any, ...] = _own_tensor(module, path), self.storages.get(path)
        return (each for each in found if type(each) in (*PLAIN_TENSORS, torch.UntypedStorage))


def _version(tensor: Tensor) -> int | None:
    return None if tensor.is_inference() else tensor._version


@dataclass(frozen=True, eq=False)
class NoGradients:
    """Gives the constants a history that leads to their weights, and that raises if a backward pass follows it.

    So gradients for the inputs alone, and for the other weights alone, still work.
    """

    buffers: tuple[str, ...]
    weights: dict[str, bool]  # path -> whether it needed gradients when it was folded
    originals: Originals
    absent: Tensor  # stands for the weights that no longer exist; a compiled call couldn't make it
    is_detached: bool  # the module's own copies of these weights have been frozen

    def run(self, forward: Forward, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not torch.is_grad_enabled() or _is_being_captured():
            return forward(module, *args, **kwargs)
        with torch._C.DisableTorchFunction():
            paths, weights = self._in_training(module)
        names = [name for name in self.buffers if name in module._buffers]
        if not (paths and names):
            return forward(module, *args, **kwargs)
        message = (
            f"this backward pass needs the gradient of {_listed(paths)}, which can't pass through a folded constant. "
            "Train the original graph, or ask for other gradients only (backward(inputs=...), autograd.grad), "
            "or call requires_grad_(False) on those weights before folding"
        )
        weights = weights or [self.absent]
        constants = _applying()(message, len(names), *[module._buffers[name] for name in names], *weights)
        return forward(_Overlay(module, dict(zip(names, constants))), *args, **kwargs)

    def _in_training(self, module: nn.Module) -> tuple[list[str], list[Tensor]]:
        """The weights that need gradients: all of their paths, and the tensors that still exist."""
        paths: list[str] = []
        weights: list[Tensor] = []
        for path, needed in self.weights.items():
            own, original, count = _own_tensor(module, path), self.originals.get(path), len(weights)
            if own is not None and own.requires_grad:
                weights.append(own)
            if original is not None and original is not own and original.requires_grad:
                weights.append(original)
            if len(weights) > count or (needed and original is None and (own is None or self.is_detached)):
                paths.append(path)
        return paths, weights


def _is_being_captured() -> bool:
    """These graphs can't hold a backward function of ours."""
    # Under some versions' `torch.compile`, `is_exporting()` is always true.
    return torch.compiler._is_exporting_flag or torch.jit.is_tracing() or is_fx_symbolic_tracing()


def _applying() -> Callable[..., Any]:
    if torch.compiler.is_compiling():
        return _CompiledFolded.apply
    if torch._C._are_functorch_transforms_active():
        return _Folded.apply
    return super(torch.autograd.Function, _Folded).apply  # the Python half reads `forward`'s signature on each call


class _Overlay:
    """Stands for a module in one call of its generated code, with other values for some attributes."""

    def __init__(self, module: Any, values: dict[str, Any]) -> None:
        self._overlaid = module
        if torch.compiler.is_compiling():
            for name, value in values.items():
                setattr(self, name, value)
        else:  # weights are quicker to read from here, which pays for the history of the constants
            vars(self).update({**module._parameters, **module._buffers, **module._modules, **values})

    def __getattr__(self, name: str) -> Any:
        return getattr(self._overlaid, name)


class _Folded(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(message: str, count: int, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple([constant.detach() for constant in tensors[:count]])

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.message = inputs[0]
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        raise FoldError(ctx.message)


class _CompiledFolded(torch.autograd.Function):
    """The compiler runs `backward` ahead of time, so here the error is left to an operator."""

    @staticmethod
    def forward(ctx: Any, message: str, count: int, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.message, ctx.count = message, count
        ctx.save_for_backward(*tensors[count:])
        return tuple([constant.detach() for constant in tensors[:count]])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        refusals = [_refuse(list(gradients), weight, ctx.message) for weight in ctx.saved_tensors]
        return None, None, *[None] * ctx.count, *refusals


@torch.library.custom_op("fxlab::refuse_gradient", mutates_args=())
def _refuse(gradients: list[Tensor], weight: Tensor, message: str) -> Tensor:
    raise FoldError(message)


_refuse.register_fake(lambda gradients, weight, message: torch.empty_like(weight))
