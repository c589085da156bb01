"""A trace gives eager's values, shapes and strides, on other values and layouts too, and again after it is saved."""

import copy
import io
import warnings

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from fxlab.tracing import GuardError, TraceError, TraceWarning, trace
from tests.sweep.cases import Case
from tests.sweep.graphs import seeded


def _torch_traces(case):
    """Whether either of PyTorch's tracers takes the case."""
    tracers = [lambda module, args: make_fx(module)(*args), lambda *call: torch.jit.trace(*call, check_trace=False)]
    for tracer in tracers:
        try:
            tracer(copy.deepcopy(case.module), case.inputs())
        except Exception:
            continue
        return True
    return False


def _variants(case):
    """The case, and those of its neighbours that eager takes."""
    halved = [each / 2 if each.is_floating_point() else each for each in case.inputs()]
    longer = [
        torch.cat([each, each]) if each.dim() and each.layout is torch.strided else each for each in case.inputs()
    ]
    others = {"halved": halved, "longer": longer} if case.name.split()[0].partition(".")[0] not in UNCHECKED else {}
    changed = [
        Case(f"{case.name} {how}", case.module, tuple(tensors), case.has_values) for how, tensors in others.items()
    ]
    return [case, *(variant for variant in (case.relaid(), *changed) if variant.runs())]


# These trust their indices and sizes, and crash the process on others.
UNCHECKED = {"lu_unpack", "lu_solve", "_segment_reduce", "linalg", "sparse", "_unsafe_masked_index_put_accumulate"}


def _difference(case, module, traced):
    """Compares the results, and the inputs after the call."""
    inputs, twins = case.inputs(), case.inputs()
    actual, expected = (seeded(traced, *inputs), inputs), (seeded(module, *twins), twins)
    if pytree.tree_structure(actual) != pytree.tree_structure(expected):
        return "another structure"
    for ours, eagers in zip(pytree.tree_leaves(actual), pytree.tree_leaves(expected)):
        if type(ours) is not type(eagers):
            return f"a {type(ours).__name__} for a {type(eagers).__name__}"
        if isinstance(eagers, torch.Tensor) and eagers.layout is torch.strided and ours.stride() != eagers.stride():
            return f"strides {ours.stride()} for {eagers.stride()}"
        if not case.has_values:
            ours, eagers = torch.zeros_like(ours), torch.zeros_like(eagers)
        try:
            torch.testing.assert_close(ours, eagers, equal_nan=True)
        except AssertionError as error:
            return str(error).replace("\n", " ")[:150]
    return None


def _reloaded(module):
    file = io.BytesIO()
    torch.save(module, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def check(case):
    module, eager = copy.deepcopy(case.module), copy.deepcopy(case.module)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            traced = seeded(trace, module, case.inputs())
    except TraceError:
        if _torch_traces(case):
            raise
        return
    seeded(eager, *case.inputs())
    has_warned = any(warning.category is TraceWarning for warning in caught)
    for variant in _variants(case):
        try:
            difference = _difference(variant, eager, traced)
        except GuardError as error:
            difference = None if has_warned and variant is not case else f"GuardError: {error}"
        if difference:
            yield f"{variant.name.removeprefix(case.name).strip() or 'as traced'}: {difference}"
    if difference := _difference(case, traced, _reloaded(traced)):
        yield f"saved: {difference}"
