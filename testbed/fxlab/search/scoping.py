"""Works out a check's scope from the cases that counted."""

from collections.abc import Collection, Iterator

import torch
from torch.utils._pytree import tree_leaves

from fxgen import Program
from fxgen.toolkit import Settings
from fxlab.findings.scope import Scope
from fxlab.irs.ir import is_symbolic
from fxlab.judge.case import Case
from fxlab.judge.example import Example
from fxlab.oracles.table import DEFAULT
from fxlab.search.plan import Plan

_SYMBOLIC, _WRITES, _GRADIENTS = "symbolic sizes", "writes", "gradients"
_NON_FINITE, _LAYOUTS, _EMPTY = "NaN and infinity", "non-contiguous inputs", "empty tensors"
_TRAINING, _CUDA = "training mode", "CUDA"
_FEATURES = (_SYMBOLIC, _WRITES, _GRADIENTS, _NON_FINITE, _LAYOUTS, _EMPTY, _TRAINING, _CUDA)


def _of_program(program: Program) -> dict[str, bool]:
    tensors = [kind for kind in program.types().values() if kind.shape is not None]
    return dict.fromkeys((kind.dtype for kind in tensors), True) | {
        _SYMBOLIC: is_symbolic(program),
        _WRITES: any(step.writes is not None for step in program.steps),
        _NON_FINITE: not program.finite and any("float" in leaf.type.dtype for leaf in program.input_leaves()),
        _LAYOUTS: any(leaf.layout != "contiguous" for leaf in program.input_leaves()),
        _EMPTY: any(0 in (kind.shape or ()) for kind in tensors),
        _TRAINING: program.training,
    }


def _of_example(example: Example) -> dict[str, bool]:
    tensors = [x for x in tree_leaves(tuple(example.inputs)) if isinstance(x, torch.Tensor)]
    return dict.fromkeys((str(x.dtype).removeprefix("torch.") for x in tensors), True) | {
        _SYMBOLIC: example.is_dynamic,
        _LAYOUTS: any(not x.is_contiguous() for x in tensors),
        _EMPTY: any(not x.numel() for x in tensors),
    }


def covered_by(plan: Plan, case: Case) -> set[str]:
    has = _of_program(case.program) if case.given is None else _of_example(plan.subject.examples[case.given])
    has |= {_GRADIENTS: "gradients" in case.oracles, _CUDA: case.device != "cpu"}
    return {thing for thing, is_there in has.items() if is_there}


def _waived(plan: Plan) -> Iterator[str]:
    contract = plan.subject.contract
    in_force = [plan.subject.oracles_on(ir) for ir in plan.irs]
    yield from (name for name in DEFAULT if any(name not in oracles for oracles in in_force))
    amounts = contract.tolerance._asdict().items() if contract.tolerance else ()
    yield from (f"differences within {name}={amount:g}" for name, amount in amounts if amount)
    yield from ["graphs outside the precondition"] * bool(contract.precondition)
    yield from (f"refusals with {kind.__name__}" for kind in contract.refusals)


def scope_of(plan: Plan, covered: Collection[str], examples: list[str]) -> Scope:
    dtypes = dict.fromkeys([*Settings.dtypes, *sorted(set(covered) - set(_FEATURES))])
    return Scope(
        plan.ir_names, [dtype for dtype in dtypes if dtype in covered], _SYMBOLIC in covered, _WRITES in covered,
        _GRADIENTS in covered, list(_waived(plan)), [thing for thing in (*dtypes, *_FEATURES) if thing not in covered],
        examples,
    )  # fmt: skip
