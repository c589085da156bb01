"""Known findings in `torch.jit.trace`."""

import re

from fxlab.known.folding import shares_returned_constant
from fxlab.known.records import Evidence, Known

_TRACE = ("torch-jit-trace",)


def _bool_fill(e: Evidence) -> bool:
    passes_bool = any(re.search(r"\b(True|False)\b", step.code) for step in e.program.steps)
    return (
        passes_bool
        and e.says("INTERNAL ASSERT FAILED")
        and bool(re.search(r"Argument types: .*\bbool\b", e.mismatch.traceback))
    )


def _write_through_dropout(e: Evidence) -> bool:
    return e.wrong_result and bool(e.facts.idle_dropouts & e.facts.written_storages)


def _promoting_identity(e: Evidence) -> bool:
    neutral, types = {"mul": "1", "div": "1", "add": "0", "sub": "0"}, e.program._types()
    return e.says("has dtype") and any(
        ("scalar", neutral.get(step.op)) in step.choices and types[step.reads[0]].dtype != step.results[0][1].dtype
        for step in e.program.steps
    )


KNOWN = (
    Known("trace_bool_fill", _TRACE, _bool_fill),
    Known("trace_shares_returned_constant", _TRACE, shares_returned_constant, in_contract=False),
    Known("trace_rejects_check_on_size", _TRACE, lambda e: e.raised("cond must be a bool") and e.uses("size", "numel")),
    Known(
        "trace_returned_parameter",
        _TRACE,
        lambda e: (
            e.raised(r"uses\(\).empty\(\) INTERNAL ASSERT") and bool(set(e.program.outputs) & set(e.facts.weights))
        ),
    ),
    Known("trace_freezes_keyword_only", _TRACE),
    Known("trace_shifts_positional_only_names", _TRACE),
    Known("trace_rejects_variadic_keywords", _TRACE, in_contract=False),
    Known("trace_shared_module_scope", _TRACE, in_contract=False),
    Known("trace_outplace_promotes_dtype", _TRACE),
    Known("trace_outplace_loses_view_write", _TRACE, in_contract=False),
    Known("trace_outplace_missing_overload", _TRACE),
    Known("trace_drops_unused_draw", _TRACE, lambda e: e.wrong_result and e.facts.has_unused_draw, in_contract=False),
    Known("trace_drops_promoting_identity", _TRACE, _promoting_identity),
    Known("trace_drops_write_through_dropout", _TRACE, _write_through_dropout),
)
