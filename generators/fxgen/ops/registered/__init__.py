"""Rules for any operator that is registered with torch, made from its schema when it is first asked for."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import torch

from fxgen.grow.builder import Builder, Misfit, Value
from fxgen.grow.settings import Rule
from fxgen.ops import opinfo
from fxgen.ops.probing import emit_probed, vetted_operand
from fxgen.ops.registered.discovery import Discovery, Found, discover
from fxgen.ops.registered.origins import registering_imports
from fxgen.ops.registered.recipes import LEAD, ArgumentSlot, arguments, lead_of, lead_slot
from fxgen.ops.spelling import function, shape_arguments
from fxgen.program.records import Effects

__all__ = ["rules_for"]

_TRIES_WITH_ANY_SIZES = 4
_Option = tuple[ArgumentSlot, Found]  # a call, with its first operand as it was tried


def _chosen(b: Builder, options: Sequence[_Option]) -> _Option:
    """One argument at a time, so that an edit can redraw one and keep the others."""
    for key in options[0][1].plan:
        if key != LEAD:
            recipe = b.choose(key, list(dict.fromkeys(found.plan[key] for _, found in options)))
            options = [option for option in options if option[1].plan[key] == recipe]
    return options[0]


def _fitting(options: Sequence[_Option], x: Value) -> list[_Option]:
    return [
        (slot, found)
        for slot, found in options
        if (len(slot.shape), slot.dtype, slot.fill) == (x.rank, x.dtype, "normal")
        and not (found.conduct.plain and (x.grad or not x.contiguous))
        and (x.writable or 0 not in found.conduct.written)
    ]


def _emit(b: Builder, operator: Any, imports: tuple[str, ...], option: _Option, x: Value | None) -> None:
    slot, (plan, conduct) = option
    operands = [x] if x else []

    def operand(wanted: ArgumentSlot) -> Value:
        operands.append(vetted_operand(b, *wanted, conduct, operands))
        return operands[-1]

    if x is None and lead_of(operator._schema):
        x = operand(slot)
    slot, sizes = (slot._replace(shape=x.shape), shape_arguments(x)) if x else (slot, list(slot.shape))
    args, kwargs = arguments(operator._schema, plan, x, slot, sizes, operand)
    code = function(f"torch.ops.{operator}", *args, **kwargs)
    emit_probed(b, code, operands, imports, [operands[position] for position in conduct.written], strict=True)


def _build(operator: Any, imports: tuple[str, ...], every: Sequence[_Option], fragile: bool, b: Builder) -> None:
    options = [(slot, found) for slot, found in every if b.settings.mutation or not found.conduct.written]
    options = [option for option in options if option[0].dtype in b.settings.dtypes] or options
    if not options:
        raise Misfit

    def with_any_sizes() -> None:
        dtypes = list(dict.fromkeys(slot.dtype for slot, _ in options))
        x = b.tensor(dtypes, where=lambda x: _fitting(options, x))
        b.nonempty(x)
        _emit(b, operator, imports, _chosen(b, _fitting(options, x)), x)

    def as_tried() -> None:
        _emit(b, operator, imports, _chosen(b, options), None)

    adapts = not fragile and lead_of(operator._schema) is not None
    b.first_fitting(*[with_any_sizes] * _TRIES_WITH_ANY_SIZES * adapts, as_tried)


def _rule(operator: Any, discovery: Discovery) -> Rule:
    name, overload = operator.__name__.split(".")
    options = [(lead_slot(operator._schema, found.plan), found) for found in discovery.found]
    draws = all(found.conduct.draws for found in discovery.found)
    writes = all(found.conduct.written for found in discovery.found)
    imports = registering_imports(operator)
    return Rule(
        f"{name}#{operator.namespace}.{overload}",
        "registered",
        partial(_build, operator, imports, options, discovery.fragile),
        aka=(name,),
        needs=("mutation",) * writes + ("randomness",) * draws,
        imports=imports,
        effects=Effects(draws=draws),
    )


@cache
def _rules_of(operator: Any) -> tuple[Rule, ...]:
    discovery = discover(operator)
    return (_rule(operator, discovery),) if discovery.found else ()


def _gives_tensors(schema: Any) -> bool:
    kinds = [str(result.type) for result in schema.returns]
    return all("Tensor" in kind for kind in kinds) if kinds else schema.is_mutable


def _overloads(qualified_name: str) -> list[Any]:
    """The overload that is named; else all of them, without the `out=` ones where there are others."""
    namespace, _, rest = qualified_name.partition("::")
    name, _, overload = rest.partition(".")
    packet = getattr(getattr(torch.ops, namespace, None), name, None)
    if not isinstance(packet, torch._ops.OpOverloadPacket):
        return []
    operators = [getattr(packet, each) for each in packet.overloads() if overload in ("", each)]
    # The rest are TorchScript's built-ins, such as `aten::add.int`.
    operators = [
        each for each in operators if _gives_tensors(each._schema) and torch._C._dispatch_has_kernel(each.name())
    ]
    return [each for each in operators if not any(arg.is_out for arg in each._schema.arguments)] or operators


def rules_for(qualified_name: str) -> Mapping[str, Rule]:
    """Rules, by name, for an operator such as "aten::view_copy", or for one overload, such as "aten::addmm.default".

    They can be merged into `Settings.rules`. There are none if the operator isn't registered or no call of it is found.
    The namespace "opinfo" names an entry of OpInfo, as in "opinfo::linalg.cross".
    """
    namespace, _, name = qualified_name.partition("::")
    if namespace == opinfo.RULE:
        return opinfo.rules_named(name)
    rules = {rule.name: rule for operator in _overloads(qualified_name) for rule in _rules_of(operator)}
    # OpInfo knows what the arguments mean, and so has calls that no search by schema would find.
    return {**rules, **opinfo.rules_named(*name.split(".")[:2])} if namespace == "aten" else rules
