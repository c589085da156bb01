"""Control flow."""

from fxgen.grow.builder import Builder, Misfit, Value
from fxgen.ops.branches import generated, is_whole, operands_for
from fxgen.ops.spelling import function, indexed, infix, like, method, rules
from fxgen.ops.symbolic import DATA_DEPENDENT, checking
from fxgen.program import dtypes as dt
from fxgen.program.expressions import Lambda, LocalName, Operation
from fxgen.program.parsing import template

# A branch gives a new tensor, laid out as `t` is. Those further on hold something for a pass to find.
_BRANCHES = [
    "t + 1", "t * 2", "t.sin()", "-(-t)", "t.relu() * 1", "t - t.mean()", "t.sin() + t.sin()", "t.exp().log()",
    "t * (torch.ones(()$device) + 1)", "t.double().to(t.dtype) + 0",
]  # fmt: skip
_WITH_PARTNER = ["t * u", "t + u.exp()", "t - u * 1", "t.cos()"]
_BRANCH_CHECKS = ["{0} <= {k}", "{0} >= {k}", "{0} != {k}", "{0} % 2 == 0", "{0} % 2 == 1"]


def _branch(parameters: tuple[str, ...], body: str, *checks: Operation) -> Lambda:
    return Lambda(parameters, (*checks, template(body, parameters)))


def _predicate(flag: Value) -> Operation:
    return infix("gt", indexed(flag, 0), 3)


def _generated_cond(b: Builder, x: Value, flag: Value, nested: bool) -> None:
    branches = [generated(b, like(x), side) for side in ("yes", "no", *["also"] * nested)]
    leaves, operands = {name: leaf for branch in branches for name, leaf in branch.leaves.items()}, [x]
    parameters = ("t", *operands_for(b, leaves, operands))
    yes, no, *also = (Lambda(parameters, (branch.body,)) for branch in branches)
    if nested:
        is_even = infix("eq", infix("mod", indexed(flag, 1), 2), 0)
        yes = Lambda(parameters, (function("torch.cond", is_even, yes, *also, tuple(map(LocalName, parameters))),))
    b.emit(function("torch.cond", _predicate(flag), yes, no, tuple(operands)), like(x), contiguous=False)


@rules("cond", "control", "higher_order", data_sized=False, weight=0.9, **DATA_DEPENDENT)
def _cond(b: Builder, name: str) -> None:
    x = b.tensor(dt.WIDE, (1, 3), lambda x: x.contiguous)
    if not is_whole(x):
        raise Misfit
    flag = b.control("int64")
    way = b.choose("way", ["alone", "generated", "generated", "partner", "checked", "nested", "nested"])
    if way in ("generated", "nested"):
        _generated_cond(b, x, flag, way == "nested")
        return
    options = _WITH_PARTNER if way == "partner" else _BRANCHES
    first, second = b.choose("first", options), b.choose("second", options[::-1])
    operands, checks, condition = [x], [], ""
    if way == "partner":
        operands.append(b.partner(x, grows=False, where=lambda y: y is not x and is_whole(y)))
    elif way == "checked":
        # The branch reads its own number. Every capture moves a check on an outer one out of the branch, or raises.
        operands.append(source := b.control("int64"))
        number = method("item", indexed(LocalName("u"), 0))
        check, demand = checking(b, b.choose("condition", _BRANCH_CHECKS), [number], [f"u{source.id}"])
        checks, condition = [check], f"(u{flag.id} <= 3) | ({demand})"
    parameters = ("t", "u")[: len(operands)]
    branches = _branch(parameters, first, *checks), _branch(parameters, second)
    operation = function("torch.cond", _predicate(flag), *branches, tuple(operands))
    b.emit(operation, like(x), condition=condition)
