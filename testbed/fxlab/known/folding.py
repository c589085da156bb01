"""Known findings in PyTorch's constant folders."""

import re

import torch

from fxgen.toolkit import scopes
from fxlab.known.facts import storage
from fxlab.known.records import Evidence, Known
from fxlab.oracles.mismatch import Symptom

_UNPATCHED = ("torch-export-fold-unpatched",)
_EXPORT = ("torch-export-fold", "torch-export-fold-constrained", "torch-constant-graph", *_UNPATCHED)
_INDUCTOR = ("torch-inductor-fold",)
# Export's folder is a copy of Inductor's, so one reproducer stands for both where they fail alike.
_FOLDERS = (*_EXPORT, *_INDUCTOR)
_SPLIT = ("torch-split-const",)
_UNIFORM = ("torch-uniform-fold",)


def shares_returned_constant(e: Evidence) -> bool:
    return e.shares("earlier") and any(storage(output) in e.facts.computed_constants for output in e.outputs)


def flattens_outputs(e: Evidence) -> bool:
    """An exported graph gives its results as one flat tuple."""
    flat = ("Tensor",) * len(e.program.outputs)
    return e.ir in ("export", "core") and e.shows(Symptom.CONTAINER) and e.mismatch.details == flat


def _written_buffer(e: Evidence) -> bool:
    return (e.wrong_result or e.changed_sharing) and e.facts.writes_weight


def _written_intermediate(e: Evidence) -> bool:
    # make_fx records a vector's matmul with an in-place squeeze.
    squeezed = e.ir == "aten" and e.removed("squeeze_") and (e.wrong_type or e.graph_raised())
    # It also records the writes inside an operator, such as a recurrent cell's to what it computes from its weights.
    inside = e.ir == "aten" and any(r.writes_inside and e.facts.constants & {*r.step.reads} for r in e.facts.steps)
    is_written = inside or bool(e.facts.written_storages & e.facts.computed_constants)
    return squeezed or (e.wrong_result and bool(e.rewritten) and is_written)


def _freezes_random(e: Evidence) -> bool:
    return e.wrong_result and any(ran.constant for ran in e.facts.draws)


def _ignores_autocast(e: Evidence) -> bool:
    """Only a torch-level graph has nodes that enter and leave a region."""
    folded = e.autocasts and any(ran.constant and scopes.AUTOCAST in ran.step.scope for ran in e.facts.steps)
    return e.ir == "fx" and folded and (e.wrong_type or e.wrong_result or e.graph_raised("dtype|type"))


def _deletes_live_attribute(e: Evidence) -> bool:
    """Only `make_fx` reads one attribute through several nodes."""
    return e.ir == "aten" and e.raised(r"target _(param|tensor)_constant\d+ references nonexistent attribute")


def _integer_becomes_tensor(e: Evidence) -> bool:
    """The size of a constant is a node in a torch-level graph, and in any graph if it depends on data."""
    if e.ir == "fx":
        sizes = (op for step in e.program.steps for op in step.operations if op.target in ("shape", "size", "numel"))
        has_size = any(value in e.facts.constants for size in sizes for value in size.reads)
    else:
        has_size = any(ran.constant and ran.step.op in ("nonzero", "masked_select") for ran in e.facts.steps)
    return has_size and (e.wrong_type or e.shows(Symptom.VALUE) or e.graph_raised("Parameter|Tensor|tensor"))


def _drops_keywords(e: Evidence) -> bool:
    keywords = any(leaf.keyword for leaf in e.program.leaves)
    return keywords and e.ir in ("export", "core") and e.graph_raised("missing . required|keyword")


def _times_zero(e: Evidence) -> bool:
    by_zero = any(step.op in ("mul", "mul_") and step.choices.has("scalar", 0) for step in e.program.steps)
    return by_zero and e.removed("mul") and e.wrong_result and all(c.regime != "normal" for c, _ in e.calls[-1:])


def _written_element(e: Evidence) -> bool:
    """A written buffer of one element. A batch norm layer's counter is one."""
    written = [e.facts.weights[ran.step.writes] for ran in e.facts.writes if ran.step.writes in e.facts.weights]
    single = any(not isinstance(weight, torch.Tensor) or weight.numel() == 1 for weight in written)
    return e.wrong_result and single


def _returns_operand(e: Evidence) -> bool:
    neutral = any(
        isinstance(value, torch.Tensor) and (bool((value == 0).all()) or bool((value == 1).all()))
        for key, value in e.facts.values.items()
        if key in e.facts.constants
    )
    return neutral and e.shows(Symptom.SHARES) and e.removed("add", "sub", "mul", "div")


KNOWN = (
    Known(
        "export_fold_unregistered_operator",
        _UNPATCHED,
        lambda e: e.raised("'pt2e_quant' object has no attribute 'dequantize_affine'", "constant_folding.py"),
    ),
    Known(
        "export_fold_needs_value_of_weight",
        _EXPORT,
        lambda e: e.ir == "fx" and e.raised("KeyError: .?val.*convert_element_type", "is_impure"),
        in_contract=False,
    ),
    Known("fold_shares_returned_constant", _FOLDERS, shares_returned_constant, in_contract=False),
    Known(
        "fold_freezes_random",
        _FOLDERS,
        lambda e: e.ir == "fx" and e.rewritten and _freezes_random(e),
        in_contract=False,
    ),
    Known("export_fold_written_buffer", _EXPORT, _written_buffer, in_contract=False),
    Known("inductor_fold_written_buffer", _INDUCTOR, _written_buffer, in_contract=False),
    Known("fold_written_intermediate", _FOLDERS, _written_intermediate, in_contract=False),
    Known(
        "fold_stores_autograd_history",
        _FOLDERS,
        lambda e: (
            e.fails_with(Symptom.UNCOPYABLE, "graph leaves")
            and any(leaf.kind in ("parameter", "layer") for leaf in e.program.leaves)
        ),
    ),
    Known("fold_ignores_autocast", _FOLDERS, _ignores_autocast, in_contract=False),
    Known(
        "fold_slice_of_unknown_size",
        _FOLDERS,
        lambda e: e.ir == "fx" and e.raised("slice indices must be integers", "constant_folding.py"),
    ),
    Known("inductor_fold_deletes_live_attribute", _INDUCTOR, _deletes_live_attribute),
    Known("split_const_flattens_outputs", _SPLIT, flattens_outputs),
    Known("split_const_drops_keywords", _SPLIT, _drops_keywords),
    Known("split_const_non_tensor", _SPLIT, lambda e: e.graph_raised("object has no attribute 'detach'")),
    Known("split_const_shares_returned_constant", _SPLIT, shares_returned_constant, in_contract=False),
    Known("split_const_freezes_random", _SPLIT, _freezes_random),
    Known("split_const_written_buffer", _SPLIT, _written_buffer, in_contract=False),
    Known("split_const_written_intermediate", _SPLIT, _written_intermediate, in_contract=False),
    Known(
        "split_const_deepcopy",
        _SPLIT,
        lambda e: e.fails_with(Symptom.UNCOPYABLE, "no attribute 'has_folding_been_run'"),
    ),
    Known("split_const_integer_becomes_tensor", _SPLIT, _integer_becomes_tensor),
    Known("split_const_skip_ignores_children", _SPLIT, in_contract=False),
    Known("split_const_spurious_warning", _SPLIT),
    Known("uniform_fold_times_zero", _UNIFORM, _times_zero),
    Known("uniform_fold_written_buffer", _UNIFORM, _written_element),
    Known("uniform_fold_returns_operand", _UNIFORM, _returns_operand, in_contract=False),
    Known("uniform_fold_written_intermediate", _UNIFORM, _written_intermediate, in_contract=False),
    Known(
        "uniform_fold_size_used_early",
        _UNIFORM,
        lambda e: (
            e.mismatch.raised
            and re.search(r"'sym_size\w*' of Node 'full_default\w*' was used before", e.mismatch.raised.text)
        ),
    ),
)
