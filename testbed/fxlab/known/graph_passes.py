"""Known findings in CSEPass, dead-code elimination, fuse, reinplace and split_module."""

import re
from collections import Counter
from itertools import combinations

from fxgen.toolkit import attribute_paths
from fxlab.known.facts import Ran, storage
from fxlab.known.folding import flattens_outputs
from fxlab.known.records import Evidence, Known
from fxlab.oracles.mismatch import Symptom

_CSE, _FUSE, _REINPLACE, _SPLIT = ("torch-cse",), ("torch-fuse",), ("torch-reinplace",), ("torch-split-module",)
# The folders end with dead-code elimination, and `split_const_subgraphs` is built on `split_module`.
_DCE = (
    "torch-dce", "torch-export-fold", "torch-export-fold-constrained", "torch-export-fold-unpatched",
    "torch-inductor-fold", "torch-split-const",
)  # fmt: skip
_SPLITTERS = (*_SPLIT, "torch-split-const")
_BATCH_NORMS = ("batch_norm", "BatchNorm1d", "BatchNorm2d")
_SCATTERS = ("select_scatter", "slice_scatter")
_WRITERS = ("iadd", "isub", "imul", "itruediv", "setitem")


def _merges_equal_scalars(e: Evidence) -> bool:
    """Two steps hold numbers that are equal, but of different types."""
    numbers = [[x for x in step.literals if isinstance(x, int | float)] for step in e.program.steps]
    retyped = any(a == b and repr(a) != repr(b) for x, y in combinations(numbers, 2) for a in x for b in y)
    signed_zero = e.shows(Symptom.VALUE) and e.mismatch.error == float("inf")
    return (
        retyped
        and bool(e.rewritten)
        and (e.shows(Symptom.DTYPE, Symptom.STALE_META, Symptom.GRAPH_RAISES) or signed_zero)
    )


def _merges_outputs(e: Evidence) -> bool:
    return e.shares("output") and bool(e.rewritten) and e.outputs[0].dtype == e.outputs[1].dtype


def _drops_write(e: Evidence) -> bool:
    names = {
        str(name).rpartition(".")[2]
        for ran in e.facts.writes
        for name in (ran.step.op, *(op.target for op in ran.step.operations))
    }
    dropped = bool(names) and e.removed(*names.difference(_BATCH_NORMS), *_WRITERS)
    return e.ir == "fx" and dropped and e.wrong_result


def _drops_batch_norm(e: Evidence) -> bool:
    updates = any(ran.step.op in _BATCH_NORMS for ran in e.facts.writes)
    return updates and e.wrong_result and any("batchnorm" in op.lower().replace("_", "") for op in e.rewritten)


def _drops_draw(e: Evidence) -> bool:
    draws = e.facts.draws
    return e.wrong_result and len(draws) > 1 and e.removed(*(ran.step.op for ran in draws[:-1]))


def _fused_pairs(e: Evidence) -> list[tuple[Ran, Ran]]:
    layers = {ran.step.ids[0]: ran for ran in e.facts.steps if re.match("Linear|Conv.d", ran.step.op)}
    norms = (ran for ran in e.facts.steps if ran.step.op.startswith("BatchNorm"))
    return [(layers[norm.step.reads[1]], norm) for norm in norms if norm.step.reads[1] in layers]


def _fuses_shared_layer(e: Evidence) -> bool:
    calls = Counter(value for step in e.program.steps for value in step.reads)
    return e.wrong_result and any(calls[layer.step.reads[0]] > 1 for layer, _ in _fused_pairs(e))


def _fuses_hooked_layer(e: Evidence) -> bool:
    layers = [ran.operands[0] for pair in _fused_pairs(e) for ran in pair]
    return e.wrong_result and any(layer._forward_hooks or layer._forward_pre_hooks for layer in layers)


def _loses_containers(e: Evidence) -> bool:
    """A torch-level graph unpacks them in nodes of its own."""
    return e.ir != "fx" and e.takes_containers and (e.graph_raised() or e.shows(Symptom.CONTAINER))


def _fuses_wrong_dimension(e: Evidence) -> bool:
    batched = any(layer.step.op == "Linear" and layer.results[0].dim() == 3 for layer, _ in _fused_pairs(e))
    return batched and (e.wrong_result or e.raised("To fuse, linear.out_features"))


def _drops_scatter(e: Evidence) -> bool:
    scatters = e.removed(*_SCATTERS)
    return scatters and e.wrong_result and e.uses("select", "slice", "narrow")


def _overlapping_operands(e: Evidence) -> bool:
    storages = ([storage(value) for value in ran.operands if storage(value)] for ran in e.facts.steps)
    return any(len(set(some)) < len(some) for some in storages) and (
        e.graph_raised("single memory location") or e.wrong_result
    )


def _overwrites_weight(e: Evidence) -> bool:
    scalars = any(getattr(weight, "ndim", None) == 0 for weight in e.facts.weights.values())
    return scalars and (e.wrong_result or e.changed_sharing or e.raised("Expected 1 storage, got 0"))


def _names_collide(e: Evidence) -> bool:
    paths = {path for path, module in e.program.module().named_modules(remove_duplicate=False)}
    return (
        e.ir == "fx"
        and len({path.replace(".", "_") for path in paths if "layer" in path}) < sum("layer" in path for path in paths)
        and (e.wrong_result or e.wrong_type or e.graph_raised())
    )


def _shadows_input(e: Evidence) -> bool:
    inputs = {f"x{index}" for index in range(len(e.facts.inputs))}
    shows = e.wrong_result or e.wrong_type or e.changed_sharing or e.graph_raised()
    return shows and bool(inputs & set(attribute_paths(e.program).values()))


def _reorders_effects(e: Evidence) -> bool:
    """Two steps whose order matters, though neither feeds the other."""
    steps = e.facts.steps
    feeders: dict[int, set[int]] = {}
    for index, ran in enumerate(steps):
        direct = [other for other in range(index) if set(steps[other].step.ids) & set(ran.step.reads)]
        feeders[index] = set(direct).union(*(feeders[other] for other in direct))

    def disturbs(writer: Ran, other: Ran) -> bool:
        target = e.facts.values.get(writer.step.writes) if writer.step.writes is not None else None
        touched = any(value is target or (storage(value) or 0) == storage(target) for value in other.operands)
        return touched or (writer.random and other.random)

    unordered = [(steps[a], steps[b]) for a, b in combinations(feeders, 2) if a not in feeders[b]]
    return e.wrong_result and any(disturbs(a, b) or disturbs(b, a) for a, b in unordered)


def _returns_attribute(e: Evidence) -> bool:
    weights = {storage(weight) for weight in e.facts.weights.values()} - {None}
    return e.raised("KeyError", "split_module.py") and any(
        storage(e.facts.values[v]) in weights for v in e.program.outputs
    )


KNOWN = (
    Known("cse_flattens_outputs", _CSE, flattens_outputs),
    Known("cse_loses_input_containers", _CSE, _loses_containers),
    Known("cse_merges_equal_scalars", _CSE, _merges_equal_scalars),
    Known(
        "cse_merges_random",
        _CSE,
        lambda e: (
            e.removed("randn_like", "feature_dropout")
            and len(e.facts.draws) > 1
            and (e.wrong_result or e.changed_sharing)
        ),
    ),
    Known("cse_merges_outputs", _CSE, _merges_outputs, in_contract=False),
    Known("dce_drops_torch_level_write", _DCE, _drops_write, in_contract=False),
    Known("dce_drops_batch_norm_update", _DCE, _drops_batch_norm, in_contract=False),
    Known(
        "dce_drops_torch_check",
        _DCE,
        lambda e: e.ir == "fx" and e.shows(Symptom.ACCEPTS) and e.removed("_check"),
        in_contract=False,
    ),
    Known("dce_drops_random_draw", _DCE, _drops_draw),
    Known(
        "fuse_linear_without_affine",
        _FUSE,
        lambda e: (
            e.raised("'NoneType' and 'Tensor'", "fuse_linear_bn_weights")
            and any(not norm.operands[0].affine for _, norm in _fused_pairs(e))
        ),
    ),
    Known("fuse_drops_hooks", _FUSE, _fuses_hooked_layer),
    Known(
        "fuse_rejects_mixed_modes",
        _FUSE,
        lambda e: e.raised("Fusion only for eval") and any(norm.operands[0].training for _, norm in _fused_pairs(e)),
        in_contract=False,
    ),
    Known("fuse_shared_layer", _FUSE, _fuses_shared_layer),
    Known("fuse_linear_wrong_dimension", _FUSE, _fuses_wrong_dimension),
    Known(
        "reinplace_rejects_weights",
        _REINPLACE,
        lambda e: e.raised("Please convert all Tensors to FakeTensors") and bool(e.facts.weights),
    ),
    Known(
        "reinplace_rejects_data_dependence",
        _REINPLACE,
        lambda e: e.raised(
            "DynamicOutputShapeException|DataDependentOutputException|ignore_fresh_unbacked", "reinplace.py"
        ),
    ),
    Known(
        "reinplace_symbolic_size",
        _REINPLACE,
        lambda e: e.raised("'int' object has no attribute 'numel'", "reinplace.py"),
    ),
    Known(
        "reinplace_rejects_input_containers",
        _REINPLACE,
        lambda e: e.raised("Please convert all Tensors to FakeTensors") and e.takes_containers,
    ),
    Known("reinplace_broadcast", _REINPLACE, lambda e: e.graph_raised("doesn't match the broadcast shape")),
    Known("reinplace_changes_strides", _REINPLACE, lambda e: e.graph_raised("view size is not compatible")),
    Known("reinplace_drops_scatter", _REINPLACE, _drops_scatter),
    Known("reinplace_overlapping_operands", _REINPLACE, _overlapping_operands),
    Known(
        "reinplace_aliases_outputs",
        _REINPLACE,
        lambda e: e.shares("output") and e.removed(*_SCATTERS),
        in_contract=False,
    ),
    Known("reinplace_overwrites_weight", _REINPLACE, _overwrites_weight),
    Known("split_module_flattens_io", _SPLIT, flattens_outputs),
    Known("split_module_loses_input_containers", _SPLITTERS, _loses_containers),
    Known("split_module_rejects_autocast", _SPLITTERS, lambda e: e.autocasts and e.raised("require monotonically")),
    Known("split_module_returned_attribute", _SPLIT, _returns_attribute),
    Known("split_module_attribute_shadows_input", _SPLITTERS, _shadows_input),
    Known("split_module_name_collision", _SPLITTERS, _names_collide),
    Known("split_module_reorders_effects", _SPLIT, _reorders_effects, in_contract=False),
)
