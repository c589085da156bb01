"""The checks that make a folded module raise where its constants would give a wrong result. Stored files name them."""

import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx._symbolic_trace import is_fx_symbolic_tracing
from torch.fx.node import Node, map_aggregate
from torch.utils._pytree import tree_leaves

from fxlab._checked import Afterwards, CallCheck, Forward, Modes, submodule
from fxlab.passes._folding._analysis import Analysis
from fxlab.passes._folding._attributes import attribute_targets
from fxlab.passes._folding._memory import PLAIN_TENSORS, Storages
from fxlab.passes._folding._operators import differentiable_inputs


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


def own_tensor(module: nn.Module, path: str) -> Tensor | None:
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

    def before(self, module: Any, inputs: Any) -> None:
        for path, training in self.training.items():
            original = self.originals.get(path)
            if original is not None and original.training != training:
                raise self.refusal(path)
        super().before(module, inputs)


@dataclass(frozen=True)
class NoAutocast(CallCheck):
    calls: dict[str, set[tuple[str, torch.dtype]]]  # a folded call -> the devices and dtypes whose autocast changes it

    def before(self, module: Any, inputs: Any) -> None:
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


@dataclass(frozen=True)
class NoWriteThroughInputs(CallCheck):
    """For a graph that may write to its inputs. Passing it a weight that it only reads is fine."""

    paths: tuple[str, ...]
    storages: Originals

    def before(self, module: Any, inputs: Any) -> Afterwards | None:
        if torch.compiler.is_compiling():  # there is no memory to look at
            return None
        with torch._C.DisableTorchFunction():
            memory = Storages(weight for path in self.paths for weight in self._weights(module, path))
            shared = [each for each in tree_leaves(inputs) if type(each) in PLAIN_TENSORS and each in memory]
            states = [(each, version_of(each), each.detach().clone()) for each in shared]
        return partial(self._require_unwritten, module, states)

    def _require_unwritten(self, module: Any, states: list[tuple[Tensor, int | None, Tensor]], result: Any) -> Any:
        for tensor, version, old in states:
            if version_of(tensor) != version or not torch.allclose(tensor, old, 0, 0, equal_nan=True):
                written = Storages([tensor])
                paths = [path for path in self.paths if any(each in written for each in self._weights(module, path))]
                raise FoldError(
                    f"the graph wrote to an input that shares memory with {_listed(paths)}, so the constants "
                    "computed from that weight are out of date. Pass a copy of the input"
                )
        return result

    def _weights(self, module: nn.Module, path: str) -> Iterator[Tensor | torch.UntypedStorage]:
        found: tuple[Any, ...] = own_tensor(module, path), self.storages.get(path)
        return (each for each in found if type(each) in (*PLAIN_TENSORS, torch.UntypedStorage))


def version_of(tensor: Tensor) -> int | None:
    return None if tensor.is_inference() else tensor._version


@dataclass(frozen=True, eq=False)
class NoGradients(CallCheck):
    """Gives the constants a history that leads to their weights, and that raises if a backward pass follows it.

    So gradients for the inputs alone, and for the other weights alone, still work.
    """

    buffers: tuple[str, ...]
    weights: dict[str, bool]  # path -> whether it needed gradients when it was folded
    originals: Originals
    absent: Tensor  # stands for the weights that no longer exist; a compiled call couldn't make it
    is_detached: bool  # the module's own copies of these weights have been frozen

    def run(self, forward: Forward, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if _is_exporting() and not torch.compiler.is_dynamo_compiling():
            restore = self._detach_weights(module)
            try:
                return forward(module, *args, **kwargs)
            finally:
                restore(None)
        names = [name for name in self.buffers if name in module._buffers]
        if names and (constants := self._with_history(module, [module._buffers[name] for name in names])):
            module = _Overlay(module, dict(zip(names, constants)))
        return forward(module, *args, **kwargs)

    def before(self, module: Any, inputs: Any) -> Afterwards | None:
        """An interpreter reads the constants from the module itself, so there the results get the history."""
        return self._detach_weights(module) if _is_exporting() else partial(self._give_history, module)

    def _give_history(self, module: Any, result: Any) -> Any:
        if not (marks := self._with_history(module, [self.absent.detach()])):
            return result
        reached = _computed_from(module, self.buffers)
        outputs: list[Any] = []
        map_aggregate(module.graph.output_node().args[0], outputs.append)

        def marked(value: Any) -> Any:
            has_gradient = type(value) in PLAIN_TENSORS and (value.is_floating_point() or value.is_complex())
            return _Joined.apply(value, *marks) if has_gradient else value

        by_output = iter(outputs)
        return map_aggregate(result, lambda value: marked(value) if next(by_output, None) in reached else value)

    def _detach_weights(self, module: Any) -> Afterwards:
        """An exported graph can't refuse. It gives no gradient, and not a part of one, to a folded weight."""
        read = set(attribute_targets(module.graph.nodes))
        places = []
        for path in self.weights:
            *parents, name = path.split(".")
            is_read = not read.isdisjoint(accumulate([*parents, name], "{}.{}".format))
            if is_read and (weight := own_tensor(module, path)) is not None and weight.requires_grad:
                owner = submodule(module, parents)
                table = owner._parameters if name in owner._parameters else owner._buffers
                places.append((table, name, weight))
                table[name] = weight.detach()

        def restore(result: Any) -> Any:
            for table, name, weight in places:
                table[name] = weight
            return result

        return restore

    def _with_history(self, module: Any, constants: list[Tensor]) -> tuple[Tensor, ...]:
        """Nothing if no gradient could go missing."""
        if not torch.is_grad_enabled() or _is_being_captured():
            return ()
        with torch._C.DisableTorchFunction():
            paths, weights = self._in_training(module)
        if not paths:
            return ()
        message = (
            f"this backward pass needs the gradient of {_listed(paths)}, which can't pass through a folded constant. "
            "Train the original graph, or ask for other gradients only (backward(inputs=...), autograd.grad), "
            "or call requires_grad_(False) on those weights before folding"
        )
        return _applying()(message, len(constants), *constants, *(weights or [self.absent]))

    def _in_training(self, module: nn.Module) -> tuple[list[str], list[Tensor]]:
        """The weights that need gradients: all of their paths, and the tensors that still exist."""
        paths: list[str] = []
        weights: list[Tensor] = []
        for path, needed in self.weights.items():
            own, original, count = own_tensor(module, path), self.originals.get(path), len(weights)
            if own is not None and own.requires_grad:
                weights.append(own)
            if original is not None and original is not own and original.requires_grad:
                weights.append(original)
            if len(weights) > count or (needed and original is None and (own is None or self.is_detached)):
                paths.append(path)
        return paths, weights


def _computed_from(module: Any, buffers: tuple[str, ...]) -> set[Node]:
    """The nodes whose gradients may reach these buffers. After a write, that may be any."""
    analysis = Analysis(module)
    found = {node for node in analysis.attributes if node.target in buffers}
    for node in analysis.nodes:
        if not found.isdisjoint(differentiable_inputs(node)):
            if node in analysis.effects and analysis.effects[node].writes:
                return set(analysis.nodes)
            found.add(node)
    return found


def _is_exporting() -> bool:
    return torch.compiler.is_exporting()


# So that dynamo calls it: under torch 2.11's `torch.compile`, `is_exporting()` is always true. The decorator that sets
# this mark would import dynamo.
_is_exporting._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _is_being_captured() -> bool:
    """These graphs can't hold a backward function of ours."""
    return _is_exporting() or torch.jit.is_tracing() or is_fx_symbolic_tracing()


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


class _Joined(torch.autograd.Function):
    """A tensor with a second history beside its own."""

    generate_vmap_rule = True

    @staticmethod
    def forward(value: Tensor, mark: Tensor) -> Tensor:
        return value.detach()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return gradient, None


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
