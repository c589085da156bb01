"""Each mode of the propagator records what eager gives, and raises only where PyTorch's does."""

import torch
from torch import fx
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.fx.passes.shape_prop import ShapeProp, TensorMetadata

from fxlab.passes import insert_runtime_asserts, propagate_shapes
from tests.sweep.graphs import graphs, seeded

FAKE_MODES = {
    "real": lambda: None,
    "fake": lambda: FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True, static_shapes=True),
    "symbolic": lambda: FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True),
}


def _described(value):
    if isinstance(value, torch.Tensor):
        strides = value.stride() if value.layout is torch.strided else ()
        return TensorMetadata(value.shape, value.dtype, value.requires_grad, strides, None, False, {})
    return [_described(item) for item in value] if isinstance(value, (tuple, list)) else None


class _Eager(fx.Interpreter):
    def run_node(self, node):
        value = super().run_node(node)
        self.seen[node] = _described(value)
        return value

    def observe(self, inputs):
        self.seen = {}
        seeded(self.run, *inputs)
        return self.seen


def _example(sizes):
    """None stands for a size that depends on data."""
    return [size if type(size) is int else size.node.hint for size in sizes]


def differences(recorded, real):
    if isinstance(real, list):
        parts = recorded if isinstance(recorded, (tuple, list)) else [None] * len(real)
        if isinstance(recorded, TensorMetadata) or len(parts) != len(real):
            yield f"{len(real)} results were expected"
            return
        for pair in zip(parts, real):
            yield from differences(*pair)
    elif real is not None and not isinstance(recorded, TensorMetadata):
        yield "a tensor has no metadata"
    elif real is not None:
        shape, strides = _example(recorded.shape), _example(recorded.stride)
        if len(shape) != len(real.shape) or any(size not in (None, true) for size, true in zip(shape, real.shape)):
            yield f"shape {shape}, not {list(real.shape)}"
        elif recorded.dtype != real.dtype:
            yield f"dtype {recorded.dtype}, not {real.dtype}"
        elif recorded.requires_grad != real.requires_grad:
            yield f"requires_grad {recorded.requires_grad}"
        # The stride of a dimension of size 1, or of an empty tensor, addresses nothing.
        elif 0 not in real.shape and any(
            size > 1 and stride not in (None, true) for size, stride, true in zip(real.shape, strides, real.stride)
        ):
            yield f"strides {strides}, not {list(real.stride)} for shape {shape}"


def _pytorch_manages(gm, case, mode):
    try:
        ShapeProp(gm, FAKE_MODES[mode]()).propagate(*case.inputs())
    except Exception:
        return False
    return True


def _faults(gm, case, mode, eager):
    try:
        seeded(lambda: propagate_shapes(gm, case.inputs(), mode=mode))
    except RuntimeError as error:
        if _pytorch_manages(gm, case, mode):
            yield str(error).splitlines()[0]
        return
    for node, real in eager.items():
        for difference in differences(node.meta.get("tensor_meta"), real):
            yield f"{getattr(node.target, '__name__', node.target)}: {difference}"
            return  # later nodes inherit it
    if mode == "symbolic" and insert_runtime_asserts(gm):
        seeded(gm, *case.inputs())  # the example meets every assert


def graph_faults(gm, case):
    eager = _Eager(gm).observe(case.inputs())
    for mode in FAKE_MODES:
        yield from (f"{mode}: {fault}" for fault in _faults(gm, case, mode, eager))


def check(case):
    for variant in (case, case.relaid()):
        for level, gm in graphs(variant):
            yield from (
                f"{level}{'' if variant is case else ', relaid'}, {fault}" for fault in graph_faults(gm, variant)
            )
