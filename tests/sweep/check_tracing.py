"""A trace gives eager's values, shapes and strides, on other values and layouts too, and again after it is saved."""

import copy
import io
import warnings
from dataclasses import replace

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from fxlab.tracing import GuardError, TraceError, TraceWarning, trace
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
    others = {"halved": [each * 0.5 if each.is_floating_point() else each for each in case.inputs()]}
    # Many operators trust that their indices fit the other operands, and would read outside them.
    if all(each.is_floating_point() and each.layout is torch.strided for each in case.tensors):
        others["longer"] = [torch.cat([each, each]) if each.dim() else each for each in case.inputs()]
    changed = [replace(case, name=f"{case.name} {how}", tensors=tuple(tensors)) for how, tensors in others.items()]
    return [case, *(variant for variant in (case.relaid(), *changed) if variant.runs())]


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
            if has_warned and variant is case and any(True for _ in module.buffers()):
                return  # it froze a buffer that each call changes, such as batch norm's count
            difference = None if has_warned and variant is not case else f"GuardError: {error}"
        if difference:
            yield f"{variant.name.removeprefix(case.name).strip() or 'as traced'}: {difference}"
    if difference := _difference(case, traced, _reloaded(traced)):
        yield f"saved: {difference}"
