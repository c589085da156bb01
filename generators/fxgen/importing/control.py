"""Branches and loops as calls of torch's control flow, with each body as one expression."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from fxgen.calls.schemas import name_of_target
from fxgen.grow.builder import Misfit
from fxgen.importing.outline import Outline
from fxgen.importing.spelling import BOOKKEEPING, spelled
from fxgen.ops.spelling import function, indexed, infix
from fxgen.program import control_flow
from fxgen.program.expressions import DEVICE, Lambda, LocalName, Operation, walk

CONTROL_FLOW = ("cond", "while_loop", "scan", "map_impl")
MOST_TRIPS = 32  # on other values than the example's, a loop might never end
_LONGEST_BODY = 200  # operators, once each result that is used twice has been written out twice

Imports = dict[str, None]


def _results_of(body: Outline) -> int:
    return len(pytree.tree_leaves(body.graph.output_node().args))


def _body(outline: Outline, values: Sequence[Any], imports: Imports) -> tuple[list[Any], list[Any]]:
    """Its checks and its results, with these values for its placeholders."""
    env = outline.held | dict(zip(outline.graph.find_nodes(op="placeholder"), values))
    lengths: dict[fx.Node, int] = {}
    checks = []
    for node in outline.graph.nodes:
        args, kwargs = fx.node.map_arg((node.args, node.kwargs), env.__getitem__)
        lengths[node] = 1 + sum(lengths[item] for item in node.all_input_nodes)
        is_weight = node.op in ("get_attr", "call_module") and not isinstance(env[node], Outline)
        if is_weight or lengths[node] > _LONGEST_BODY:
            raise Misfit("a body is too long, or holds a weight of its own")
        if not node.op.startswith("call") or (name := name_of_target(node.target)) in BOOKKEEPING:
            continue
        if node.target is operator.getitem and isinstance(args[0], tuple):
            env[node] = args[0][args[1]]
        elif isinstance(node.target, torch._ops.HigherOrderOperator) and name in CONTROL_FLOW:
            call, count = control_call(name, args, imports)
            env[node] = tuple(indexed(call, at) for at in range(count)) if count else (call,)
        else:
            env[node], needed = spelled(node, args, dict(kwargs))
            imports |= dict.fromkeys(needed)
            checks += [env[node]] * (env[node].target == "torch._check")
    return checks, pytree.tree_leaves(args)


def _function(body: Outline, names: Sequence[str], closure: Sequence[Any], imports: Imports) -> Lambda:
    if any(isinstance(node, LocalName) for node in walk(list(closure))):
        raise Misfit("a loop inside a body reads a value of that body")
    checks, results = _body(body, [*map(LocalName, names), *closure], imports)
    return Lambda(tuple(names), (*checks, results[0] if len(results) == 1 else tuple(results)))


def _while_loop(test: Outline, body: Outline, carried: Any, closure: Any, imports: Imports) -> Operation:
    names, trips = [f"a{at}" for at in range(len(carried))], LocalName("trips")
    (*checks, goes_on), (*others, results) = (_function(each, names, closure, imports).body for each in (test, body))
    results = (*(results if isinstance(results, tuple) else [results]), infix("add", trips, 1))
    functions = (*checks, infix("and_", goes_on, infix("lt", trips, MOST_TRIPS))), (*others, results)
    start = (*carried, function("torch.zeros", (), dtype=torch.int64, device=DEVICE))
    return function(control_flow.WHILE_LOOP, *(Lambda((*names, trips.name), each) for each in functions), start)


def control_call(name: str, args: Any, imports: Imports) -> tuple[Operation, int]:
    """The call for a higher-order operator, and how many results it gives in a tuple: 0 if it gives one, bare."""
    if name == "cond":
        names = [f"a{at}" for at in range(len(args[3]))]
        branches, count = [_function(branch, names, (), imports) for branch in args[1:3]], _results_of(args[1])
        return function(control_flow.COND, args[0], *branches, tuple(args[3])), count * (count > 1)
    if name == "while_loop":
        return _while_loop(args[0], args[1], args[2], args[3], imports), len(args[2])
    body, *tensors, closure = args
    if any(len(each) != 1 for each in tensors) or _results_of(body) != len(tensors):
        raise Misfit("it goes over, carries or gives several tensors")
    path, names = (control_flow.SCAN, ["carry", "row"]) if name == "scan" else (control_flow.MAP, ["row"])
    return function(path, _function(body, names, closure, imports), *(each[0] for each in tensors)), 2 * (
        name == "scan"
    )
