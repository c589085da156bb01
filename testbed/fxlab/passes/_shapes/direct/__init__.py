"""Direct rules: the results of the common operators, worked out from specs with no fake tensor and no dispatch.

A rule takes its operator's arguments, with a `Spec` for each tensor and a `Size` for each symbolic integer. It gives
what eager gives or raises, and the call then goes to fake dispatch, which also reports any error.

Every size that a rule sees or returns is positive, and a symbolic one is at least 2. So a choice of layout made at the
example sizes holds at the others.
"""

from typing import Any

import torch
from torch import nn

from fxlab.passes._shapes.direct import views
from fxlab.passes._shapes.direct.results import DTYPES, FLOATS, NO_STATISTIC, Itself, New, View, Writing, require
from fxlab.passes._shapes.direct.table import FACTORIES, rule_for
from fxlab.passes._shapes.memo import Output, ResultTemplate
from fxlab.passes._shapes.sizes import Size, as_torch, example_of
from fxlab.passes._shapes.slots import Slot
from fxlab.passes._shapes.specs import Spec, Specs
from fxlab.passes._shapes.trees import ATOMS


def is_factory(target: Any) -> bool:
    """Whether this is an operator that makes a tensor out of numbers alone, and has a rule."""
    return isinstance(target, torch._ops.OpOverload) and target._schema.name.removeprefix("aten::") in FACTORIES


def recipe(target: Any, args: Any, kwargs: dict[str, Any], operands: list[Slot], specs: Specs) -> ResultTemplate | None:
    """None unless a rule is sure of the call. The operands' specs must be current and reusable."""
    rule = rule_for(target)
    if rule is None or not (operands or is_factory(target)):
        return None
    try:
        tensors = [_general(slot.spec, specs) for slot in operands]
        require(all(x.device == tensors[0].device for x in tensors))
        require(
            all(x.dtype in DTYPES for x in tensors)
            or (rule.__module__ == views.__name__ and tensors[0].dtype.is_complex)
        )
        result = rule(*_lowered(args, specs), **{name: _lowered(value, specs) for name, value in kwargs.items()})
        writes = type(result) is Writing or (type(result) is Itself and result.is_written)
        result = result.result if type(result) is Writing else result
        template = _template(result, tensors, specs)
    except Exception:  # besides `Unsure`, arguments that a rule doesn't expect raise whatever they happen to
        return None
    if type(result) is list and not isinstance(target, torch._ops.OpOverload):
        template = tuple(template)  # operators return lists, and their Python bindings tuples
    return ResultTemplate(template, writes=writes)


def _general(spec: Spec, specs: Specs) -> Spec:
    """With a guard and a plain 1 for each symbolic size that is 1 at the example."""
    if spec.is_symbolic and 1 in spec.layout.sizes:
        sizes = tuple(
            [1 if example == 1 and size == 1 else size for size, example in zip(spec.sizes, spec.layout.sizes)]
        )
        spec = specs.resized(spec, sizes, spec.strides, spec.offset)
    _require_general(spec.sizes)
    return spec


def _require_general(sizes: tuple[Any, ...]) -> None:
    for size in sizes:
        require(size > 0 if type(size) is int else example_of(size) > 1 and size > 1)


def _lowered(value: Any, specs: Specs) -> Any:
    kind = type(value)
    if kind is Slot:
        return _general(value.spec, specs) if value.spec.is_symbolic else value.spec
    if kind in ATOMS:
        return value
    if kind is torch.SymInt:
        return specs.sizes.of(value)
    if kind is slice:
        return slice(*_lowered([value.start, value.stop, value.step], specs))
    require(isinstance(value, (list, tuple)))
    return (list if isinstance(value, list) else tuple)([_lowered(item, specs) for item in value])


def _template(result: Any, tensors: list[Spec], specs: Specs) -> Any:
    kind = type(result)
    if kind is New:
        return _new(result, tensors, specs)
    if kind is View:
        return _view(result, tensors[0], specs)
    if kind is Itself:
        return Output(None, 0)
    if kind is list or kind is tuple:
        return kind([_template(item, tensors, specs) for item in result])
    return as_torch(result) if kind is Size else result


def _new(result: New, tensors: list[Spec], specs: Specs) -> Output:
    if result is not NO_STATISTIC.get(result.dtype):
        _require_general(result.sizes)
    is_tracked = (
        result.is_differentiable and (result.dtype in FLOATS or result.dtype.is_complex) and torch.is_grad_enabled()
    )
    requires_grad = is_tracked and any(x.requires_grad for x in tensors)
    state = result.dtype, result.device or tensors[0].device, requires_grad, not requires_grad, torch.Tensor
    return Output(specs.make(result.sizes, result.strides, 0, *state))


def _view(result: View, base: Spec, specs: Specs) -> Output:
    _require_general(result.sizes)
    requires_grad = result.is_differentiable and base.requires_grad
    # With gradients off, a view reports those of the tensor that owns the memory, and only a parameter surely does.
    require(not requires_grad or torch.is_grad_enabled() or base.pytype is nn.Parameter)
    is_leaf = not (requires_grad and torch.is_grad_enabled())
    spec = specs.make(*result[:3], base.dtype, base.device, requires_grad, is_leaf, torch.Tensor)
    return Output(spec, 0, is_view=result.is_differentiable)
