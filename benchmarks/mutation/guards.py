"""The guards of a pass: the conditions that stop a rewrite. Each is a bug once it is deleted."""

import ast

from benchmarks.mutation.mutants import mutants_in


def _only_leaves(body):
    """It may log why."""
    *before, last = body
    agrees = isinstance(last, ast.Return) and getattr(last.value, "value", None) is True
    leaves = isinstance(last, ast.Continue | ast.Break | ast.Return) and not agrees
    return leaves and all(isinstance(statement, ast.Expr) and "log" in ast.unparse(statement) for statement in before)


def _acts(body):
    return any(isinstance(node, ast.Call | ast.Return) for statement in body for node in ast.walk(statement))


def _tests(node):
    """Each with the outcome at which the rewrite goes on."""
    if isinstance(node, ast.If) and _only_leaves(node.body):
        yield node.test, False
    elif isinstance(node, ast.If) and _acts(node.body) and (not node.orelse or _only_leaves(node.orelse)):
        yield node.test, True
    elif isinstance(node, ast.Return) and isinstance(node.value, ast.BoolOp | ast.Compare):
        yield node.value, True
    elif isinstance(node, ast.comprehension):
        yield from ((test, True) for test in node.ifs)


def _clauses(test, goes_on):
    """The parts of a test, any one of which stops the rewrite."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from _clauses(test.operand, not goes_on)
    elif isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And if goes_on else ast.Or):
        for value in test.values:
            yield from _clauses(value, goes_on)
    else:
        yield test, goes_on


def _deletions(node):
    for test in _tests(node):
        for clause, goes_on in _clauses(*test):
            yield "delete a guard", clause, str(goes_on), clause, ast.Constant(goes_on)


def guards_in(modules):
    """A mutant for each guard in these modules."""
    return mutants_in(modules, _deletions)
