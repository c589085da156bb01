"""The fake and symbolic modes: run the graph on tensors that have no data."""

import contextlib
import operator
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import torch
from torch import fx, nn
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, unset_fake_temporarily
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._python_dispatch import _disable_current_modes

from fxlab.passes._random_state import restoring_random_state
from fxlab.passes._shapes import direct
from fxlab.passes._shapes.ambient import ambient_state
from fxlab.passes._shapes.corrections import CompositeLayouts, KernelLayouts
from fxlab.passes._shapes.effects import is_library_call, module_may_write, name_of, written_arguments
from fxlab.passes._shapes.memo import Keys, Recipe, Unrepeatable
from fxlab.passes._shapes.objects import ObjectCopier
from fxlab.passes._shapes.quantized import emulate, integer_standin, involves_quantization, quantization_of
from fxlab.passes._shapes.slots import Slot, Slots
from fxlab.passes._shapes.standins import is_plain, module_standin, owns_its_memory
from fxlab.passes._shapes.symbols import bind_new_symbols, known_scalars, link_size_inputs
from fxlab.passes._shapes.trees import ATOMS, SYM_TYPES, instances, map_instances
from fxlab.passes._shapes.walker import Walker, invoke

_REAL_TYPES = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
_ASSERTS = (torch.ops.aten._assert_scalar.default, torch._check)


def run_fake(
    gm: fx.GraphModule, inputs: list[Any], adopted: FakeTensorMode | None, *, symbolic: bool
) -> tuple[Any, Walker]:
    # Even with static inputs, only a ShapeEnv can give a data-dependent size a name.
    mode = adopted or FakeTensorMode(
        shape_env=ShapeEnv(duck_shape=False), allow_non_fake_inputs=True, static_shapes=True
    )
    mode.epoch += 1  # forgets the symbols that earlier runs gave to item() and nonzero()
    walker = _FakeWalker(mode, is_adopted=adopted is not None, symbolic=symbolic)
    grad_enabled = torch.is_grad_enabled()
    with contextlib.ExitStack() as stack:
        stack.enter_context(restoring_random_state())  # no operator draws, but a graph may seed
        if torch.is_inference_mode_enabled():  # composite operators would reach the corrections unopened
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.set_grad_enabled(grad_enabled))
        stack.enter_context(mode)
        copy_objects = ObjectCopier(lambda tensor: walker.tensors(walker.input_slot(tensor)))
        values = map_instances(torch.Tensor, walker.input_slot, copy_objects(inputs))
        for position, scalar in known_scalars(gm.graph, inputs, mode.shape_env if symbolic else None).items():
            walker.tensors(values[position]).item_memo = scalar
            walker.remembers_data = True
        if symbolic:
            values = link_size_inputs(gm.graph, values, walker.shapes_of(values), mode.shape_env)
        if symbolic or any(
            slot.tensor is not None and slot.tensor._has_symbolic_sizes_strides for slot in instances(Slot, values)
        ):
            stack.enter_context(enable_python_dispatcher())
            walker.uses_python_forms = True
            # The mode's own cache costs more to fill than a symbolic operator does to run. It pays only for layers
            # that repeat inside one leaf module, out of sight of the recipes.
            if not any(isinstance(module, nn.ModuleList) for module in gm.modules()):
                stack.callback(setattr, mode, "cache_enabled", mode.cache_enabled)
                mode.cache_enabled = False
        stack.enter_context(KernelLayouts())
        stack.callback(walker.leave_regions)
        return walker.tensors(walker.run(gm, values)), walker


class _FakeWalker(Walker):
    """Its values hold a `Slot` for each tensor."""

    def __init__(self, mode: FakeTensorMode, *, is_adopted: bool, symbolic: bool) -> None:
        super().__init__()
        self._mode = mode
        self._is_adopted = is_adopted
        self._symbolic = symbolic
        self._slots = Slots(mode, keeps_snapshots=symbolic)
        self._outside: dict[int, tuple[torch.Tensor, Slot]] = {}
        self._modules: dict[int, nn.Module] = {}
        self._recipes: dict[Hashable, Recipe | None] = {}
        self._written: set[Slot] = set()  # what the calls that recipes answered may have written to
        self._ambient = ambient_state()
        self._bindings: dict[fx.Node, Any] = {}
        self.remembers_data = False  # whether some fake tensor knows what `item()` or `nonzero()` gave for it
        self.uses_python_forms = False
        self._subgraph_depth = 0
        self._branch_depth = 0

    def input_slot(self, tensor: torch.Tensor) -> Slot:
        return self._outside_slot(tensor, is_dynamic=self._symbolic and not isinstance(tensor, nn.Parameter))

    def _outside_slot(self, tensor: torch.Tensor, *, is_dynamic: bool = False) -> Slot:
        """The slot of an input, parameter, buffer or constant."""
        if id(tensor) not in self._outside:
            self._outside[id(tensor)] = tensor, self._import(tensor, is_dynamic)
        return self._outside[id(tensor)][1]

    def _import(self, tensor: torch.Tensor, is_dynamic: bool) -> Slot:
        kind = type(tensor)
        if not is_dynamic and self._stands_alone(tensor):
            spec = self._slots.specs.of(tensor)
            if spec.is_reusable and not spec.is_symbolic and not spec.offset:
                return Slot(spec, self._slots.epoch)
        if tensor.is_quantized:
            with _disable_current_modes():
                quantization = quantization_of(tensor)
            return self._slots.holding(integer_standin(tensor, quantization), kind)
        if isinstance(tensor, FakeTensor):
            fake = (
                tensor
                if tensor.fake_mode is self._mode
                else self._mode.from_tensor(tensor, static_shapes=not is_dynamic)
            )
            kind = nn.Parameter if isinstance(tensor, nn.Parameter) else torch.Tensor
        else:
            with _disable_current_modes(), unset_fake_temporarily():
                # Detached, a view gets symbols for its own sizes instead of its base's.
                source = tensor.detach() if is_dynamic and not self._is_adopted else tensor
                fake = self._mode.from_tensor(source, static_shapes=not is_dynamic)
        # A write may reshape the tensor it is given, and this one may be the caller's or be in the mode's cache.
        own = self._slots.with_history(
            self._slots.detached(fake), requires_grad=tensor.requires_grad, is_leaf=tensor.is_leaf
        )
        return self._slots.holding(own, kind)

    def _stands_alone(self, tensor: torch.Tensor) -> bool:
        """Whether a tensor with its metadata, made when it is needed, will do in its place."""
        kind = type(tensor)
        if kind is FakeTensor:
            return isinstance(tensor, nn.Parameter)
        if kind is nn.Parameter:
            return True
        return kind is torch.Tensor and not self._is_adopted and is_plain(tensor) and owns_its_memory(tensor)

    def shapes_of(self, values: list[Any]) -> list[Any]:
        return [value.spec.meta.shape if type(value) is Slot else () for value in values]

    def tensors(self, value: Any) -> Any:
        return map_instances(Slot, self._slots.tensor, value)

    def attribute(self, value: Any) -> Any:
        return map_instances(torch.Tensor, self._outside_slot, value)

    def call(self, node: fx.Node, module: nn.Module | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if node.target is operator.getitem and isinstance(args[0], (tuple, list, dict)) and type(args[1]) in ATOMS:
            return args[0][args[1]]
        if self._branch_depth and node.target in _ASSERTS and args and not _depends_on_data(args[0]):
            return None  # it binds only the inputs that take this branch
        keys = Keys(self._slots, self._outside_slot)
        key = self._key(keys, node, module, args, kwargs)
        recipe = self._recipes.get(key)
        if recipe is None and key is not None and module is None and not self._ambient.is_unusual:
            recipe = self._recipes[key] = direct.recipe(node.target, args, kwargs, keys.operands, self._slots.specs)
        # A write must really happen once data has been read, or the next item() would get the old symbol.
        if recipe is not None and not (recipe.writes and self.remembers_data):
            if recipe.writes:
                self._written.update(_owners(keys.operands))
            return recipe.rebuild(keys.operands, self._slots.epoch)
        epoch, writes = self._slots.epoch, _may_write(node, module)
        result = self._execute(node, module, args, kwargs, writes=writes)
        if key is not None and epoch == self._slots.epoch and node not in self._bindings:
            self._recipes[key] = Recipe.record(result, keys.operands, writes=writes)
        return result

    def _key(self, keys: Keys, node: fx.Node, module: nn.Module | None, args: Any, kwargs: Any) -> Hashable:
        if self._subgraph_depth or (module is None and not is_library_call(node)):
            return None
        try:
            callee = node.target if module is None else keys.of_module(module)
            key = callee, self._ambient, keys.of(args), keys.of(kwargs) if kwargs else None
        except Unrepeatable:
            return None
        # With no tensor going in, a call may be there for its effect, as set_grad_enabled is.
        is_pure = keys.operands or getattr(callee, "__module__", None) == "_operator" or direct.is_factory(callee)
        return key if is_pure else None

    def _execute(self, node: fx.Node, module: nn.Module | None, args: Any, kwargs: Any, *, writes: bool) -> Any:
        operands: dict[int, Slot] = {}

        def realize(value: Slot | nn.Module) -> Any:
            if isinstance(value, nn.Module):
                if any(isinstance(each, nn.modules.lazy.LazyModuleMixin) for each in value.modules()):
                    raise NotImplementedError("a lazy module has no shapes yet; run it once, or use mode='real'")
                return module_standin(
                    value, lambda tensor: self._slots.tensor(self._outside_slot(tensor)), self._modules
                )
            tensor = self._slots.tensor(value)
            operands[id(tensor)] = value
            return tensor

        def slot_of(tensor: torch.Tensor) -> Slot:
            if id(tensor) in operands:
                return operands[id(tensor)]
            is_real = type(tensor) in (torch.Tensor, nn.Parameter)
            return self._outside_slot(tensor) if is_real else self._slots.holding(tensor)

        result = self._invoke(node, *map_instances((Slot, nn.Module), realize, (module, args, kwargs)))
        self._ambient = ambient_state()
        if operands and writes:
            specs = [
                (slot.spec, self._slots.specs.of(self._slots.tensor(slot), slot.spec.pytype))
                for slot in operands.values()
            ]
            if any(before is not after for before, after in specs):
                self._slots.epoch += 1
        if bindings := bind_new_symbols(node, result, self._mode.shape_env):
            self._bindings[node], self.remembers_data = bindings, True
        return map_instances(torch.Tensor, slot_of, result)

    def _invoke(self, node: fx.Node, module: nn.Module | None, args: Any, kwargs: Any) -> Any:
        name = name_of(node.target) if module is None else type(module).__name__
        if involves_quantization(name, node.target, [each for each in args if isinstance(each, torch.Tensor)]):
            return emulate(name, args, kwargs, lambda: invoke(node, module, args, kwargs), self._values_of)
        if node.target is torch.set_rng_state:
            return None  # the state is fake too
        with contextlib.nullcontext() if _has_fast_path(module) else CompositeLayouts():
            # Many composite operators read data, or take a size that came from data, only in their Python form. The
            # C++ form is tried first because it is eager's own, and so gives eager's strides.
            if not self._bindings and not self.uses_python_forms:
                try:
                    return invoke(node, module, args, kwargs)
                except Exception:
                    if self._mode.shape_env is not None:
                        self._mode.shape_env.pending_fresh_unbacked_symbols.clear()
            with enable_python_dispatcher():
                return invoke(node, module, args, kwargs)

    def _values_of(self, argument: Any) -> Any:
        """The contents of an input or attribute that the graph has not written to."""
        if not isinstance(argument, torch.Tensor):
            return argument
        for real, slot in self._outside.values():
            is_unwritten = not argument._version and slot not in self._written
            if slot.tensor is argument and not isinstance(real, FakeTensor) and is_unwritten:
                with _disable_current_modes():
                    return real.tolist()
        raise NotImplementedError("quantization parameters that the graph computes are known only with mode='real'")

    def note(self, node: fx.Node, value: Any) -> dict[str, Any]:
        kind = type(value)
        if kind is Slot:
            note = {"tensor_meta": self.metadata(value), "type": value.spec.pytype}
        else:
            note = {"tensor_meta": self.nested_metadata(value), "type": _REAL_TYPES.get(kind, kind)}
        if self._symbolic:
            is_data = kind is Slot or kind in ATOMS or isinstance(value, (tuple, list, dict, *SYM_TYPES))
            note["val"] = map_instances(Slot, self._slots.snapshot, value) if is_data else None
            note["unbacked_bindings"] = self._bindings.get(node)
        return note

    def metadata(self, leaf: Any) -> Any:
        if type(leaf) is not Slot:
            return leaf
        meta = self._slots.current(leaf).meta
        return type(meta)(*meta[:-1], dict(meta.qparams))  # each node owns its dict

    def subgraph(self, gm: fx.GraphModule, operator: Any) -> Callable[..., Any]:
        is_branch = operator is torch.ops.higher_order.cond

        def run(*operands: Any) -> Any:
            self._subgraph_depth += 1
            self._branch_depth += is_branch
            try:
                return self.tensors(self.run(gm, map_instances(torch.Tensor, self._slots.holding, operands)))
            finally:
                self._subgraph_depth -= 1
                self._branch_depth -= is_branch

        return run


def _may_write(node: fx.Node, module: nn.Module | None) -> bool:
    return bool(written_arguments(node)) if module is None else module_may_write(module)


def _owners(slots: list[Slot]) -> Iterator[Slot]:
    for slot in slots:
        while slot.base is not None:
            slot = slot.base
        yield slot


def _has_fast_path(module: nn.Module | None) -> bool:
    """Attention modules leave eager's route, and its strides, when they see a function mode."""
    return module is not None and any(isinstance(each, nn.MultiheadAttention) for each in module.modules())


def _depends_on_data(condition: Any) -> bool:
    return isinstance(condition, torch.SymBool) and condition.node.hint is None
