"""Small mechanical changes to a module's functions, made in memory."""

import ast
import copy
import hashlib
import inspect
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from types import CodeType, FunctionType

from benchmarks.mutation.searching import first_failure
from fxlab.subjects import hints

_FLIPPED = {
    ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.Is: ast.IsNot, ast.IsNot: ast.Is, ast.In: ast.NotIn, ast.NotIn: ast.In,
    ast.Lt: ast.GtE, ast.GtE: ast.Lt, ast.Gt: ast.LtE, ast.LtE: ast.Gt,
}  # fmt: skip
_MOVED = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}


@dataclass(frozen=True)
class Mutant:
    function: FunctionType
    kind: str
    line: int
    change: str
    occurrence: int  # among equal changes in the function
    position: int = field(repr=False)  # of the node, in a walk of the function's tree
    replacement: ast.AST = field(repr=False)

    @property
    def name(self):
        """It has no line number, so it outlives edits elsewhere in the file."""
        again = f" #{self.occurrence}" * (self.occurrence > 1)
        return f"{self.function.__module__.rpartition('.')[2]}.{self.function.__qualname__}: {self.change}{again}"

    @property
    def place(self):
        return self.function.__code__.co_filename, self.line

    def rank(self, seed):
        return hashlib.sha256(f"{seed} {self.name}".encode()).digest()

    def applied(self):
        """The function object stays, so every module that has imported it gets the change."""
        return _running(self.function, _compiled(self))


@contextmanager
def _running(function, code):
    former, function.__code__ = function.__code__, code
    try:
        yield
    finally:
        function.__code__ = former


def _parsed(source):
    """The tree, and its functions by their first lines."""
    tree = ast.parse(source)
    definitions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    return tree, {min(part.lineno for part in (node, *node.decorator_list)): node for node in definitions}


def _trees(function, parse=cache(_parsed)):  # noqa: B008
    """The tree of the function's file, and the function's own."""
    tree, definitions = parse("".join(inspect.findsource(function.__code__)[0]))
    return tree, definitions.get(function.__code__.co_firstlineno)


def _walk(definition):
    return [node for statement in definition.body for node in ast.walk(statement)]


def _compiled(mutant) -> CodeType:
    tree, definition = _trees(mutant.function, _parsed)
    target, original = _walk(definition)[mutant.position], mutant.function.__code__

    class Replacing(ast.NodeTransformer):
        def visit(self, node):
            return ast.copy_location(copy.deepcopy(mutant.replacement), node) if node is target else super().visit(node)

    # The change may remove the last use of a closure's variable, and new code must take the same closure.
    definition.body += ast.parse(f"if False: [{', '.join(original.co_freevars)}]").body
    module = compile(ast.fix_missing_locations(Replacing().visit(tree)), original.co_filename, "exec")
    codes = (code for code in hints.code_objects(module) if code.co_firstlineno == original.co_firstlineno)
    return next(code for code in codes if code.co_qualname == original.co_qualname)


def _with(node, **fields):
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def _is_deletable(node):
    """Without a plain assignment or a last `return`, the next line would only raise."""
    if isinstance(node, ast.Expr):
        return isinstance(node.value, ast.Call | ast.Yield | ast.YieldFrom)
    if isinstance(node, ast.Assign):
        return isinstance(node.targets[0], ast.Subscript | ast.Attribute)
    return isinstance(node, ast.AugAssign | ast.Continue | ast.Break)


def _changes(node):
    """(kind, the part that is described, what takes its place there, the node to replace, its replacement)."""
    if isinstance(node, ast.BoolOp):
        for index in range(len(node.values)):
            rest = [*node.values[:index], *node.values[index + 1 :]]
            shorter = _with(node, values=rest) if len(rest) > 1 else rest[0]
            yield "drop a condition", node.values[index], "nothing", node, shorter
    elif isinstance(node, ast.If | ast.IfExp):
        yield "drop a condition", node.test, "False", node, _with(node, test=ast.Constant(False))
    elif isinstance(node, ast.Compare) and len(node.ops) == 1:
        for kind, table in (("flip a comparison", _FLIPPED), ("move a bound", _MOVED)):
            if sign := table.get(type(node.ops[0])):
                yield kind, node, ast.unparse(changed := _with(node, ops=[sign()])), node, changed
    elif isinstance(node, ast.BinOp) and type(getattr(node.right, "value", None)) is int:
        changed = _with(node, right=ast.Constant(node.right.value + 1))
        yield "move a bound", node, ast.unparse(changed), node, changed
    elif _is_deletable(node):
        yield "delete a statement", node, "nothing", node, ast.Pass()


def _short(text):
    text = " ".join(text.split())
    return text if len(text) <= 90 else f"{text[:87]}..."


def mutants_in(modules, changes=_changes):
    """Every mutant of the functions in these modules or packages."""
    for function in dict.fromkeys(hints.whole(modules).functions):
        _, definition = _trees(function)
        seen, nodes = Counter(), _walk(definition) if definition else []
        for node in nodes:
            for kind, part, instead, target, replacement in changes(node):
                seen[change := f"`{_short(ast.unparse(part))}` to `{_short(instead)}`"] += 1
                yield Mutant(function, kind, part.lineno, change, seen[change], nodes.index(target), replacement)


def first_failure_of(mutant, subjects, seed, budget, without=()):
    """The row of a search that ends at a failure which the unchanged code doesn't have."""

    def is_the_mutants(subject, case, verdict):
        with _running(mutant.function, original):
            return not subject.judge(case).failed

    original = mutant.function.__code__
    with mutant.applied():
        return first_failure(subjects, seed, budget, is_the_mutants, without)[0]
