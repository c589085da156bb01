"""The fake and symbolic modes: run the graph on tensors that have no data."""

import contextlib
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import torch
from torch import fx, nn
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from fxlab.passes._random_state import restoring_random_state
from fxlab.passes._shapes import direct
from fxlab.passes._shapes.ambient import ambient_state
from fxlab.passes._shapes.answers import Answers
from fxlab.passes._shapes.control import ControlFlow
from fxlab.passes._shapes.corrections import CompositeLayouts, KernelLayouts, NeedsHistory
from fxlab.passes._shapes.effects import is_library_call, module_may_write, name_of, written_arguments
from fxlab.passes._shapes.from_data import RealRun, lacks_data
from fxlab.passes._shapes.memo import DATA_MEMOS, Keys, ResultTemplate, Unrepeatable
from fxlab.passes._shapes.merging import merged, on_each_layout, symbols_in, with_layouts
from fxlab.passes._shapes.objects import ObjectCopier
from fxlab.passes._shapes.outside import Outside
from fxlab.passes._shapes.quantized import emulate, involves_quantization, quantization_of, with_quantized_dtype
from fxlab.passes._shapes.slots import Slot, Slots
from fxlab.passes._shapes.standins import computed_from
from fxlab.passes._shapes.symbols import bind_symbols, known_scalars, link_size_inputs, take_new_symbols
from fxlab.passes._shapes.trees import ATOMS, SYM_TYPES, instances, map_instances
from fxlab.passes._shapes.walker import Hook, Note, Walker, invoke, log

_REAL_TYPES = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
_ASSERTS = (torch.ops.aten._assert_scalar.default, torch._check)


def new_fake_mode() -> FakeTensorMode:
    # Even with static inputs, only a ShapeEnv can give a data-dependent size a name.
    return FakeTensorMode(shape_env=ShapeEnv(duck_shape=False), allow_non_fake_inputs=True, static_shapes=True)


def run_fake(
    gm: fx.GraphModule,
    inputs: list[Any],
    adopted: FakeTensorMode | None,
    real_run: RealRun,
    hook: Hook | None = None,
    *,
    symbolic: bool,
) -> tuple[Any, Walker]:
    """The quick ways to answer a call leave no autograd history, so they are given up if the graph asks for it."""
    try:
        return _run(gm, inputs, _FakeWalker(adopted, real_run, hook, symbolic=symbolic, has_history=False))
    except NeedsHistory:
        log.debug("the graph takes gradients, so the run starts again with every call on fake tensors")
        return _run(gm, inputs, _FakeWalker(adopted, real_run, hook, symbolic=symbolic, has_history=True))


def _run(gm: fx.GraphModule, inputs: list[Any], walker: "_FakeWalker") -> tuple[Any, Walker]:
    mode, symbolic = walker.mode, walker.symbolic
    mode.epoch += 1  # forgets the symbols that earlier runs gave to item() and nonzero()
    grad_enabled = torch.is_grad_enabled()
    with contextlib.ExitStack() as stack:
        stack.enter_context(restoring_random_state())  # no operator draws, but a graph may seed
        if torch.is_inference_mode_enabled():  # composite operators would reach the corrections unopened
            stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(grad_enabled))
        walker.answers.ambient = ambient_state()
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
            walker.answers.uses_python_forms = True
            # The mode's own cache costs more to fill than a symbolic operator does to run.
            stack.callback(setattr, mode, "cache_enabled", mode.cache_enabled)
            mode.cache_enabled = False
        stack.enter_context(KernelLayouts(walker.answers))
        stack.callback(walker.leave_regions)
        return walker.shown(walker.run(gm, values)), walker


class _FakeWalker(Walker):
    """Its values hold a `Slot` for each tensor."""

    def __init__(
        self, adopted: FakeTensorMode | None, real_run: RealRun, hook: Hook | None, *, symbolic: bool, has_history: bool
    ) -> None:
        super().__init__(hook)
        self.mode = adopted or new_fake_mode()
        self.symbolic = symbolic
        self._real_run = real_run
        self._has_history = has_history
        self._slots = Slots(self.mode, keeps_snapshots=symbolic)
        self._outside = Outside(self.mode, self._slots, is_adopted=adopted is not None)
        self.answers = Answers(self._slots)
        self._bindings: dict[fx.Node, Any] = {}
        self.remembers_data = False  # whether some fake tensor knows what `item()` or `nonzero()` gave for it
        self._is_in_branch = False

    def input_slot(self, tensor: torch.Tensor) -> Slot:
        return self._outside.slot(tensor, is_dynamic=self.symbolic and not isinstance(tensor, nn.Parameter))

    def shapes_of(self, values: list[Any]) -> list[Any]:
        return [value.spec.meta.shape if type(value) is Slot else () for value in values]

    def tensors(self, value: Any) -> Any:
        return map_instances(Slot, self._slots.tensor, value)

    def shown(self, value: Any) -> Any:
        return map_instances(Slot, lambda slot: _shown(slot, self._slots.tensor(slot)), value)

    def attribute(self, value: Any) -> Any:
        return map_instances(torch.Tensor, self._outside.slot, value)

    def call(self, node: fx.Node, module: nn.Module | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if node.target is operator.getitem and isinstance(args[0], (tuple, list, dict)) and type(args[1]) in ATOMS:
            return args[0][args[1]]
        if self._is_in_branch and node.target in _ASSERTS and args and not _depends_on_data(args[0]):
            return None  # it binds only the inputs that take this branch
        keys = Keys(self._slots, self._outside.slot)
        key = self._key(keys, node, module, args, kwargs)
        target = node.target if module is None else None
        recipe = None if key is None else self.answers.find(key, target, keys, args, kwargs)
        # A write must really happen once data has been read, or the next item() would get the old symbol.
        if recipe is not None and not (recipe.writes and self.remembers_data):
            if recipe.writes:
                self._outside.written.update(_owners(keys.operands))
            return recipe.rebuild(keys.operands, self._slots.epoch)
        epoch, writes = self._slots.epoch, _may_write(node, module)
        result = self._execute(node, module, args, kwargs, writes=writes)
        if key is not None and epoch == self._slots.epoch and node not in self._bindings:
            self.answers.keep(key, target, keys, ResultTemplate.record(result, keys.operands, writes=writes))
        return result

    def _key(self, keys: Keys, node: fx.Node, module: nn.Module | None, args: Any, kwargs: Any) -> Hashable:
        if self._has_history or (module is None and not is_library_call(node)):
            return None
        callee: Any = node.target
        try:
            # An operator hashes slowly, and lives as long as its recipes do.
            name = keys.of_module(module) or (id(callee) if type(callee) is torch._ops.OpOverload else callee)
        except Unrepeatable:
            return None
        key = self.answers.key(name, keys, args, kwargs)
        # With no tensor going in, a call may be there for its effect, as set_grad_enabled is.
        is_pure = keys.operands or getattr(callee, "__module__", None) == "_operator" or direct.is_factory(callee)
        return key if is_pure else None

    def _execute(self, node: fx.Node, module: nn.Module | None, args: Any, kwargs: Any, *, writes: bool) -> Any:
        operands: dict[int, Slot] = {}

        def realize(value: Slot | nn.Module) -> Any:
            if isinstance(value, nn.Module):
                return self._outside.module(value)
            tensor = self._slots.tensor(value)
            operands[id(tensor)] = value
            return tensor

        def slot_of(tensor: torch.Tensor) -> Slot:
            if id(tensor) in operands:
                return operands[id(tensor)]
            is_real = type(tensor) in (torch.Tensor, nn.Parameter)
            return self._outside.slot(tensor) if is_real else self._slots.holding(tensor)

        call, shape_env = map_instances((Slot, nn.Module), realize, (module, args, kwargs)), self.mode.shape_env
        try:
            result = on_each_layout(lambda chosen: self._invoke(node, *chosen), call, shape_env)
        except Exception as error:
            if shape_env is None or not lacks_data(error) or not self._real_run.knows(node):
                raise
            log.debug("%s needs data, so a real run gives its rank and dtype: %s", node.name, error)
            result = self._real_run.result(node, instances(torch.Tensor, call), shape_env)
        self.answers.ambient = ambient_state()
        if operands and writes:
            specs = [
                (slot.spec, self._slots.specs.of(self._slots.tensor(slot), slot.spec.pytype))
                for slot in operands.values()
            ]
            if any(before is not after for before, after in specs):
                self._slots.epoch += 1
        if symbols := take_new_symbols(shape_env):
            result = self._with_bound_symbols(node, result, symbols, instances(torch.Tensor, call))
        return map_instances(torch.Tensor, slot_of, result)

    def _with_bound_symbols(self, node: fx.Node, result: Any, symbols: set[Any], operands: list[torch.Tensor]) -> Any:
        """A symbol that can't be read from the result, such as `u0` in the size `u0 + 2`, stays inside the node."""
        self._bind(node, result, symbols)
        for tensor in operands:
            for name in DATA_MEMOS:
                if symbols & symbols_in(getattr(tensor, name, None)):
                    setattr(tensor, name, None)
        if symbols & (used := symbols_in([each.shape for each in instances(torch.Tensor, result)])):
            result = merged([result], self.mode.shape_env, visible=symbols_in(result) - (symbols & used))
            earlier = self._bindings.get(node, {})
            self._bind(node, result, take_new_symbols(self.mode.shape_env))
            self._bindings[node] = earlier | self._bindings.get(node, {})
        return result

    def _bind(self, node: fx.Node, result: Any, symbols: set[Any]) -> None:
        """Those that the result gives are taken out of `symbols`."""
        if symbols and (bindings := bind_symbols(node, result, symbols, self.mode.shape_env)):
            self._bindings[node] = bindings
            self.remembers_data = self.answers.uses_python_forms = True

    def _invoke(self, node: fx.Node, module: nn.Module | None, args: Any, kwargs: Any) -> Any:
        name = name_of(node.target) if module is None else type(module).__name__
        if involves_quantization(name, node.target, [each for each in args if isinstance(each, torch.Tensor)]):
            return emulate(name, args, kwargs, lambda: invoke(node, module, args, kwargs), self._outside.values_of)
        if node.target is torch.set_rng_state:
            return None  # the state is fake too
        with contextlib.nullcontext() if _has_fast_path(module) else CompositeLayouts(has_history=self._has_history):
            # Many composite operators read data, or take a size that came from data, only in their Python form. The
            # C++ form is tried first because it is eager's own, and so gives eager's strides.
            if not self.answers.uses_python_forms:
                try:
                    return invoke(node, module, args, kwargs)
                except Exception:
                    take_new_symbols(self.mode.shape_env)
            with enable_python_dispatcher():
                return invoke(node, module, args, kwargs)

    def call_within(self, context: Any, gm: fx.GraphModule, args: Sequence[Any]) -> Any:
        with context:
            self.answers.ambient = ambient_state()
            result = self.call_graph(gm, args)
        self.answers.ambient = ambient_state()
        return result

    def control_flow(self, node: fx.Node, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        operands = self.tensors(args)
        flow = getattr(ControlFlow(self.mode.shape_env, operands, self._attempt), name)
        bodies = [self._body(each, name) if isinstance(each, fx.GraphModule) else each for each in operands]
        with torch.no_grad(), enable_python_dispatcher():
            result = map_instances(torch.Tensor, self._alias, flow(*bodies, **kwargs))
        self.answers.ambient = ambient_state()
        sources = instances(torch.Tensor, operands)
        result = map_instances(torch.Tensor, lambda x: with_layouts(x, lambda y: computed_from(y, sources)), result)
        self._bind(node, result, take_new_symbols(self.mode.shape_env))
        return map_instances(torch.Tensor, self._slots.holding, result)

    def _alias(self, tensor: torch.Tensor) -> torch.Tensor:
        """It has no history, and has forgotten the symbols that its data was given."""
        return with_layouts(tensor, self._slots.detached)

    def _body(self, gm: fx.GraphModule, operator_name: str) -> Callable[..., Any]:
        def operand(tensor: torch.Tensor) -> Slot:
            alias = with_layouts(self._alias(tensor), lambda each: each.requires_grad_(tensor.requires_grad))
            return self._slots.holding(alias, nn.Parameter if isinstance(tensor, nn.Parameter) else None)

        def run(*operands: Any) -> Any:
            symbols = take_new_symbols(self.mode.shape_env)  # those that differ from round to round
            for placeholder, value in zip(gm.graph.find_nodes(op="placeholder"), operands):
                self._bind(placeholder, value, symbols)
            slots, was_in_branch = map_instances(torch.Tensor, operand, operands), self._is_in_branch
            self._is_in_branch |= operator_name in ("cond", "while_loop")
            result = self.tensors(self.call_within(contextlib.nullcontext(), gm, slots))
            self._is_in_branch = was_in_branch
            return result

        return run

    def _attempt(self) -> Callable[[], None]:
        saved = [(record, dict(record)) for record in (self.notes, self._bindings)]

        def forget() -> None:
            for record, earlier in saved:
                record.clear()
                record.update(earlier)

        return forget

    def note(self, node: fx.Node, value: Any) -> Note:
        kind = type(value)
        if kind is Slot:
            note = {"tensor_meta": self.metadata(value), "type": value.spec.pytype}
        else:
            note = {"tensor_meta": self.nested_metadata(value), "type": _REAL_TYPES.get(kind, kind)}
        if self.symbolic:
            is_data = kind is Slot or kind in ATOMS or isinstance(value, (tuple, list, dict, *SYM_TYPES))
            note["val"] = map_instances(Slot, self._value, value) if is_data else None
            note["unbacked_bindings"] = self._bindings.get(node)
        return note

    def _value(self, slot: Slot) -> torch.Tensor:
        return _shown(slot, self._slots.snapshot(slot))

    def metadata(self, leaf: Any) -> Any:
        if type(leaf) is not Slot:
            return leaf
        meta = self._slots.current(leaf).meta
        return type(meta)(*meta[:-1], dict(meta.qparams))  # each node owns its dict


def _shown(slot: Slot, tensor: torch.Tensor) -> torch.Tensor:
    return with_quantized_dtype(tensor, quantization_of(slot.tensor)) if slot.spec.meta.is_quantized else tensor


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
