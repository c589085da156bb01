"""Known findings in `torch.jit.trace`."""

from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from fxlab.known.facts import Ran, storage
from fxlab.known.folding import shares_returned_constant
from fxlab.known.records import Evidence, Known
from fxlab.oracles.mismatch import Symptom

_OUTPLACE = ("torch-jit-trace-outplace",)
_TRACE = ("torch-jit-trace", *_OUTPLACE)


def _bool_fill(e: Evidence) -> bool:
    passes_bool = any(type(literal) is bool for step in e.program.steps for literal in step.literals)
    pattern = r"INTERNAL ASSERT FAILED.*Argument types: [^\n]*\bbool\b"
    return passes_bool and (e.raised(pattern) or e.graph_raised(pattern))


def _divides_by_negative_zero(e: Evidence) -> bool:
    return e.wrong_result and any("div" in step.op and "-0.0" in map(repr, step.literals) for step in e.program.steps)


def _python_input(e: Evidence) -> bool:
    refused = e.raised("cannot be traced. Only Tensors|can be inputs to traced functions")
    return refused and not all(isinstance(x, torch.Tensor) for x in tree_leaves(tuple(e.program.example())))


def _signature(e: Evidence) -> Any:
    """Of the function that was traced, if it was one and its trace has been called."""
    return e.mismatch.details.signature if e.shows(Symptom.GRAPH_RAISES) else None


def _freezes_keyword_only(e: Evidence) -> bool:
    missing = e.graph_raised(r"expected at most \d+ argument|missing value for argument 'option'")
    return missing and bool(_signature(e) and _signature(e).keywords)


def _shifts_positional_only_names(e: Evidence) -> bool:
    missing = e.graph_raised("is missing value for argument") and e.mismatch.details.style == "by keyword"
    return missing and bool(_signature(e) and _signature(e).leading)


def _write_through_dropout(e: Evidence) -> bool:
    if e.shares("output"):
        return any(storage(output) in e.facts.idle_dropouts for output in e.outputs)
    return e.wrong_result and bool(e.facts.idle_dropouts & e.facts.written_storages)


def _write_after_type_as(e: Evidence) -> bool:
    casts = [ran for ran in e.facts.steps if ran.step.operation.target == "type_as"]
    idle = [ran for ran in casts if ran.results[0] is ran.operands[0]]
    return e.wrong_result and any(storage(ran.results[0]) in e.facts.written_storages for ran in idle)


def _assigned_shape(e: Evidence) -> bool:
    assigns = any(ran.step.op == "setitem" and len(ran.operands) == 2 for ran in e.facts.writes)
    is_resized = e.mismatch.kind == "sizes" or any(step.effects.data_dependent for step in e.program.steps)
    return assigns and is_resized and e.graph_raised("is invalid for input of size|must match the size of tensor")


def _sizes_in_aten_call(e: Evidence) -> bool:
    calls = [step for step in e.program.steps if step.operation.target.startswith("torch.ops.aten.")]
    return e.mismatch.kind == "sizes" and any(op.target == "shape" for step in calls for op in step.operations)


def _size_promotes(e: Evidence) -> bool:
    results = [ran.results[0] for ran in e.facts.steps if ran.step.op == "scale_by_size"]
    narrow = any(x.dim() == 0 and not x.is_floating_point() and x.dtype != torch.int64 for x in results)
    return narrow and e.uses("size", "numel") and (_wrong_dtype(e) or e.wrong_result)


def _promoting_identity(e: Evidence) -> bool:
    neutral, types = {"mul": 1, "div": 1, "add": 0, "sub": 0}, e.program.types()
    return e.shows(Symptom.DTYPE) and any(
        step.choices.has("scalar", neutral.get(step.op)) and types[step.reads[0]].dtype != step.results[0][1].dtype
        for step in e.program.steps
    )


def _wrong_dtype(e: Evidence) -> bool:
    return e.shows(Symptom.DTYPE) or e.graph_raised(r"\nRuntimeError: [^\n]*(dtype|type|bool)")


def _promotes_write(e: Evidence) -> bool:
    arithmetic = [ran for ran in e.facts.writes if ran.step.op in ("add_", "sub_", "mul_", "div_")]
    pairs = [ran.operands for ran in arithmetic if len(ran.operands) == 2]
    return _wrong_dtype(e) and any(torch.result_type(target, source) != target.dtype for target, source in pairs)


def _copy_gives_source(e: Evidence) -> bool:
    copies = [ran.operands for ran in e.facts.writes if ran.step.op == "copy_"]
    converts = any(target.dtype != source.dtype for target, source in copies)
    return (converts and (_wrong_dtype(e) or e.wrong_result)) or (bool(copies) and e.changed_sharing)


def _missing_overload(e: Evidence) -> bool:
    """Item assignment calls `fill_` with a tensor."""
    return e.raised(
        "an op for aten::(normal .*Argument types: Tensor, float|full_like .*Argument types: Tensor, Tensor)"
    )


def _loses_input_write(e: Evidence) -> bool:
    outside = {storage(value) for value in (e.facts.inputs | e.facts.weights).values()}
    return (e.wrong_result or e.shows(Symptom.UNSHARES)) and bool(outside & e.facts.written_storages - {None})


def _loses_view_write(e: Evidence) -> bool:
    """Two tensors hold the memory that is written. Item assignment makes the second itself."""

    def has_view(ran: Ran) -> bool:
        target = e.facts.values[ran.step.writes or 0]
        return any(x is not target and storage(x) == storage(target) for x in e.facts.values.values())

    shows = e.wrong_result or e.shows(Symptom.UNSHARES)
    return shows and any(ran.step.op == "setitem" or has_view(ran) for ran in e.facts.writes)


KNOWN = (
    Known("trace_merges_signed_zeros", _TRACE, _divides_by_negative_zero),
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
    Known("trace_freezes_keyword_only", _TRACE, _freezes_keyword_only),
    Known("trace_shifts_positional_only_names", _TRACE, _shifts_positional_only_names),
    Known("trace_rejects_variadic_keywords", _TRACE, in_contract=False),
    Known("trace_shared_module_scope", _TRACE, in_contract=False),
    Known("trace_outplace_promotes_dtype", _OUTPLACE, _promotes_write),
    Known("trace_outplace_copy_gives_source", _OUTPLACE, _copy_gives_source),
    Known("trace_outplace_loses_input_write", _OUTPLACE, _loses_input_write, in_contract=False),
    Known("trace_outplace_loses_view_write", _OUTPLACE, _loses_view_write, in_contract=False),
    Known("trace_outplace_missing_overload", _OUTPLACE, _missing_overload),
    Known("trace_drops_unused_draw", _TRACE, lambda e: e.wrong_result and e.facts.has_unused_draw, in_contract=False),
    Known("trace_drops_promoting_identity", _TRACE, _promoting_identity),
    Known("trace_drops_write_through_dropout", _TRACE, _write_through_dropout),
    Known("trace_drops_write_after_type_as", _TRACE, _write_after_type_as),
    Known("trace_freezes_assigned_shape", _TRACE, _assigned_shape),
    Known(
        "trace_sym_max_raises",
        _TRACE,
        lambda e: any(e.raised("got <class 'torch.Tensor'>", f"sym_{end}") for end in ("min", "max")),
    ),
    Known("trace_rejects_python_inputs", _TRACE, _python_input, in_contract=False),
    Known("trace_dtype_view", _TRACE, lambda e: e.uses("view_dtype") and e.raised("don't have an op for aten::view ")),
    Known(
        "trace_rejects_output_mask",
        _TRACE,
        lambda e: e.raised("unsupported argument type") and any("_backward" in step.code for step in e.program.steps),
    ),
    Known("trace_freezes_sizes_in_aten_call", _TRACE, _sizes_in_aten_call),
    Known("trace_size_promotes_dtype", _TRACE, _size_promotes),
)
