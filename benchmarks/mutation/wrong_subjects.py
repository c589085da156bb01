"""Propagators and assert inserters with one plain bug each, checked as a user's are, with no hint.

    python -m benchmarks.mutation.wrong_subjects

Each runs fxlab's own pass and then spoils what it wrote. The two subjects that spoil nothing must raise no alarm.
"""

import operator
from functools import partial
from typing import Annotated

import sympy
import torch
import typer
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.fx.passes.shape_prop import TensorMetadata
from torch.utils._pytree import tree_leaves

import fxlab
from benchmarks.mutation.searching import first_failure, in_a_fork, warm_up
from fxlab.oracles.metadata import nodes_of
from fxlab.passes import insert_runtime_asserts, propagate_shapes

ASSERT = torch.ops.aten._assert_scalar.default


def _named(expression, *names):
    return [part for part in sympy.preorder_traversal(expression) if type(part).__name__ in names]


def with_sizes(change):
    """A bug in each recorded size of a call's result. `change` takes and gives a sympy expression."""

    def changed(size):
        if not isinstance(size, torch.SymInt) or (new := change(size.node.expr)) == size.node.expr:
            return size
        return size.node.shape_env.create_symintnode(sympy.sympify(new), hint=None)

    def spoil(gm):
        for node in nodes_of(gm):
            if node.op.startswith("call") and isinstance(meta := node.meta.get("tensor_meta"), TensorMetadata):
                node.meta["tensor_meta"] = meta._replace(shape=tuple(map(changed, meta.shape)))

    return spoil


def _replacing(names, by):
    return with_sizes(lambda size: size.xreplace({part: by(*part.args[:2]) for part in _named(size, *names)}))


def in_branches_only(gm):
    for node in nodes_of(gm):
        if node.graph is not gm.graph and isinstance(meta := node.meta.get("tensor_meta"), TensorMetadata):
            node.meta["tensor_meta"] = meta._replace(shape=meta.shape[::-1])


def scalars_at_the_example(gm):
    for node in gm.graph.nodes:
        if isinstance(value := node.meta.get("val"), torch.SymInt) and value.node.has_hint():
            node.meta["val"] = value.node.hint


def val_in_float32(gm):
    for node in gm.graph.nodes:
        if isinstance(value := node.meta.get("val"), torch.Tensor) and value.dtype == torch.float16:
            node.meta["val"] = value.float()


def no_bindings(gm):
    for node in gm.graph.nodes:
        node.meta.pop("unbacked_bindings", None)


def one_symbol_for_all_data(gm):
    symbols = [symbol for node in gm.graph.nodes for symbol in node.meta.get("unbacked_bindings", ())]
    if symbols:
        with_sizes(lambda size: size.xreplace(dict.fromkeys(symbols, symbols[0])))(gm)


def forgets_guards(gm):
    given = tree_leaves([node.meta["val"] for node in gm.graph.find_nodes(op="placeholder")])
    for fake in [x for x in given if isinstance(x, torch.Tensor)][:1]:
        shape_env = fake.fake_mode.shape_env
        shape_env.guards.clear()
        for symbol, limits in shape_env.var_to_range.items():
            shape_env.var_to_range[symbol] = limits if free_unbacked_symbols(symbol) else type(limits)(2, 2**40)


PROPAGATORS = {
    "right propagator": lambda gm: None,
    "floor division rounds up": _replacing(["FloorDiv"], lambda a, b: sympy.ceiling(a / b)),
    "min takes its first operand": _replacing(["Min"], lambda a, b: a),
    "max takes its last operand": _replacing(["Max"], lambda a, b: b),
    "a remainder is its dividend": _replacing(["Mod", "PythonMod"], lambda a, b: a),
    "a sum of sizes is twice the first": with_sizes(
        lambda size: 2 * size.args[0] if size.is_Add and all(part.is_Symbol for part in size.args) else size
    ),
    "a data-dependent size loses its constant": with_sizes(
        lambda size: size.as_coeff_Add()[1] if free_unbacked_symbols(size) else size
    ),
    "one symbol for all data": one_symbol_for_all_data,
    "branches are transposed": in_branches_only,
    "scalars are the example's": scalars_at_the_example,
    "val is in float32": val_in_float32,
    "no unbacked bindings": no_bindings,
    "guards are forgotten": forgets_guards,
}


def _symbols(node):
    return node.meta["val"].node._expr.free_symbols


def dropping(is_dropped):
    def spoil(gm):
        for node in nodes_of(gm):
            if node.target is ASSERT and isinstance(node.args[0], torch.fx.Node) and is_dropped(node.args[0]):
                node.graph.erase_node(node)

    return spoil


def retargeting(old, new):
    def spoil(gm):
        for node in nodes_of(gm):
            if node.target is old and any(user.target is ASSERT for user in node.users):
                node.target = new

    return spoil


def drops_checks_in_branches(gm):
    dropping(lambda node: node.graph is not gm.graph)(gm)


def _kinds(node):
    return sorted(symbol.name[0] for symbol in _symbols(node))


INSERTERS = {
    "right inserter": lambda gm: None,
    "drops checks on input sizes": dropping(lambda node: set(_kinds(node)) == {"s"}),
    "drops checks on two inputs": dropping(lambda node: _kinds(node) == ["s", "s"]),
    "drops checks on an input and data": dropping(lambda node: _kinds(node) == ["s", "u"]),
    "drops checks on two numbers from data": dropping(lambda node: _kinds(node) == ["u", "u"]),
    "drops divisibility": dropping(lambda node: any(each.target is operator.mod for each in node.all_input_nodes)),
    "drops checks on floats": dropping(lambda node: "z" in _kinds(node)),
    "drops checks in branches": drops_checks_in_branches,
    "a strict bound is loose": retargeting(operator.lt, operator.le),
    "a loose bound is strict": retargeting(operator.le, operator.lt),
    "and is or": retargeting(operator.and_, operator.or_),
    "or is and": retargeting(operator.or_, operator.and_),
    "equality is an upper bound": retargeting(operator.eq, operator.le),
}


def propagator(spoil, gm, args):
    propagate_shapes(gm, tuple(args), mode="symbolic")
    spoil(gm)


def inserter(spoil, gm):
    insert_runtime_asserts(gm)
    spoil(gm)


def subject_named(name):
    if name in PROPAGATORS:
        return fxlab.Subject(partial(propagator, PROPAGATORS[name]), name=name, role="propagator")
    return fxlab.Subject(partial(inserter, INSERTERS[name]), name=name, inserts_asserts=True)


def main(names: Annotated[list[str] | None, typer.Argument()] = None, seed: int = 0, budget: float = 60):
    warm_up()
    for name in names or [*PROPAGATORS, *INSERTERS]:
        row = in_a_fork(lambda name=name: first_failure([subject_named(name)], seed, budget)[0], budget)
        print(
            f"{row['caught'] or 'no alarm':10} {row['seconds']:5} s  {name}: {row.get('message', '')[:150]}", flush=True
        )


if __name__ == "__main__":
    typer.run(main)
