"""Known findings in `insert_deferred_runtime_asserts`, alone and inside export and dynamo."""

from fxgen.toolkit import Step, holds, symbols_named_in
from fxlab.known.records import Evidence, Known
from fxlab.oracles.mismatch import Symptom

_ALONE, _EXPORT, _DYNAMO = ("torch-asserts",), ("torch-export-asserts",), ("torch-dynamo-asserts",)
_STRICT = ("torch-strict-export-asserts",)
_ALL = (*_ALONE, *_EXPORT, *_STRICT, *_DYNAMO)


def _missed(e: Evidence) -> list[Step]:
    """The checks that the last call breaks, if the graph accepted it."""
    checks = [step for step in e.program.steps if step.condition and e.shows(Symptom.ACCEPTS)]
    return [step for step in checks if all(not holds(step.condition, dict(c.bindings)) for c, _ in e.calls[-1:])]


def _bounds_a_float(step: Step, *comparisons: str) -> bool:
    compares = any(f" {comparison} " in step.condition for comparison in comparisons)
    return compares and any(type(literal) is float for literal in step.literals)


def _float_bound(e: Evidence) -> bool:
    return any(_bounds_a_float(step, "<=", ">=") for step in _missed(e))


def _float_bound_raises(e: Evidence) -> bool:
    bounds = any(_bounds_a_float(step, "<", "<=", ">", ">=") for step in e.program.steps)
    return bounds and e.raised(r"Unknown symbol zuf\d+ created by constraints solver")


def _pinned(e: Evidence) -> bool:
    """The checks leave one value for a number whose check was missed."""
    conditions, example = [step.condition for step in e.program.steps if step.condition], dict(e.program.bindings)
    return any(
        sum(all(holds(condition, example | {name: value}) for condition in conditions) for value in range(-20, 20)) == 1
        for step in _missed(e)
        for name in symbols_named_in(step.condition)
        if isinstance(example[name], int)
    )


def _on_input_sizes(e: Evidence) -> bool:
    missed = _missed(e)
    return bool(missed) and all(name[0] == "s" for step in missed for name in symbols_named_in(step.condition))


def _true_division(e: Evidence) -> bool:
    divides = any(" / " in step.code for step in e.program.steps if step.condition)
    return divides and e.raised("control flow", "runtime_assert.py")


KNOWN = (
    Known("asserts_float_bound_dropped", _ALL, _float_bound),
    Known("asserts_float_bound_breaks_export", (*_EXPORT, *_STRICT), _float_bound_raises),
    Known("asserts_true_division", _ALL, _true_division),
    Known("asserts_input_sizes_unchecked", _ALONE, _on_input_sizes, in_contract=False),
    Known("asserts_equality_dropped", _STRICT, _pinned),
    Known(
        "asserts_second_run_grows",
        _ALONE,
        lambda e: e.shows(Symptom.NOT_IDEMPOTENT) and any("!=" in step.condition for step in e.program.steps),
        in_contract=False,
    ),
    Known("asserts_hoisted_from_branch", _DYNAMO),
    Known("asserts_derived_size_rejects_one", _EXPORT),
    Known("asserts_message_lost", _EXPORT),
    Known(
        "asserts_message_breaks_strict_export",
        _STRICT,
        lambda e: (
            e.raised("'function' object has no attribute") and any(", lambda: " in s.code for s in e.program.steps)
        ),
    ),
    Known("asserts_forbid_broadcast", _EXPORT, in_contract=False),
    Known("asserts_unbacked_input_guard_error", _DYNAMO),
    Known("asserts_shared_mask_rebinding", _EXPORT),
)
