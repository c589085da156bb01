"""Rules for any operator that is registered with torch, made from its schema when it is first asked for."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import torch

from fxgen.calls.observing import Operand
from fxgen.calls.references import reference
from fxgen.calls.vetting import emit_vetted, vetted_operand
from fxgen.grow.builder import Builder, Misfit, Value
from fxgen.grow.settings import Rule
from fxgen.ops import opinfo
from fxgen.ops.registered.discovery import Found, discover
from fxgen.ops.registered.recipes import LEAD, arguments, lead_of, lead_operand
from fxgen.ops.spelling import function, shape_arguments
from fxgen.program.choices import RuleId, StepKind, rule_id
from fxgen.program.records import Effects

_TRIES_WITH_ANY_SIZES = 4
_Option = tuple[Operand, Found]  # a call, with its first operand as it was tried


def _chosen(b: Builder, options: Sequence[_Option]) -> _Option:
    """One argument at a time, so that an edit can redraw one and keep the others."""
    for key in options[0][1].plan:
        if key != LEAD:
            recipe = b.choose(key, list(dict.fromkeys(found.plan[key] for _, found in options)))
            options = [option for option in options if option[1].plan[key] == recipe]
    return options[0]


def _fitting(options: Sequence[_Option], x: Value) -> list[_Option]:
    alike = x.rank, x.dtype, "normal"
    return [
        (lead, found) for lead, found in options if (len(lead.shape), *lead[1:3]) == alike and found.conduct.takes(x)
    ]


def _emit(b: Builder, operator: Any, option: _Option, x: Value | None) -> None:
    slot, (plan, conduct) = option
    operands = [x] if x else []

    def operand(wanted: Operand) -> Value:
        operands.append(vetted_operand(b, wanted, conduct, operands))
        return operands[-1]

    if x is None and lead_of(operator):
        x = operand(slot)
    slot, sizes = (slot._replace(shape=x.shape), shape_arguments(x)) if x else (slot, list(slot.shape))
    args, kwargs = arguments(operator, plan, x, slot, sizes, operand)
    emit_vetted(b, function(f"torch.ops.{operator}", *args, **kwargs), operands, conduct)


def _build(operator: Any, every: Sequence[_Option], b: Builder) -> None:
    options = [(slot, found) for slot, found in every if b.settings.mutation or not found.conduct.written]
    options = [option for option in options if option[0].dtype in b.settings.dtypes] or options
    if not options:
        raise Misfit

    def with_any_sizes() -> None:
        dtypes = list(dict.fromkeys(slot.dtype for slot, _ in options))
        x = b.tensor(dtypes, where=lambda x: _fitting(options, x))
        b.nonempty(x)
        _emit(b, operator, _chosen(b, _fitting(options, x)), x)

    def as_tried() -> None:
        _emit(b, operator, _chosen(b, options), None)

    adapts = lead_of(operator) is not None
    b.first_fitting(*[with_any_sizes] * _TRIES_WITH_ANY_SIZES * adapts, as_tried)


@cache
def _rule(operator: Any) -> Rule | None:
    if not (calls := discover(operator)):
        return None
    name, overload = operator.__name__.split(".")
    draws, writes = all(found.conduct.draws for found in calls), all(found.conduct.written for found in calls)
    return Rule(
        RuleId(name, StepKind.REGISTERED, operator.namespace, overload).key,
        "registered",
        partial(_build, operator, [(lead_operand(operator, found.plan), found) for found in calls]),
        aka=(name,),
        needs=("mutation",) * writes + ("randomness",) * draws,
        imports=reference(operator)[1],
        effects=Effects(draws=draws),
    )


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
    rules = {rule.name: rule for rule in map(_rule, _overloads(qualified_name)) if rule}
    # OpInfo knows what the arguments mean, and so has calls that no search by schema would find.
    return {**rules, **opinfo.rules_named(*name.split(".")[:2])} if namespace == "aten" else rules


@cache
def registered_rule(key: str) -> Rule | None:
    """The rule of a step, if it is one that `rules_for` gives."""
    name, kind, namespace, overload = rule_id(key)
    if namespace == opinfo.RULE:
        return {**opinfo.rules_named(overload), **opinfo.rules_named(name, overload)}.get(key)
    return rules_for(f"{namespace}::{name}.{overload}").get(key) if kind is StepKind.REGISTERED else None
