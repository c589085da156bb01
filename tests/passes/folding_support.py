"""Small modules, captures and comparisons for the tests of folding and splitting."""

import copy

import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves

from fxlab.passes import fold_constants, split_constants

X = torch.linspace(-1, 2, 9).reshape(3, 3)


class Net(nn.Module):
    """A parameter `w`, a buffer `n`, any other attributes, and `body(self, x)` as its forward."""

    def __init__(self, body, **attributes):
        super().__init__()
        self.body = body
        self.w = nn.Parameter(torch.linspace(-2, 3, 9).reshape(3, 3))
        self.n = nn.Buffer(torch.arange(3.0))
        for name, value in attributes.items():
            setattr(self, name, nn.Buffer(value) if type(value) is torch.Tensor else value)

    def forward(self, x):
        return self.body(self, x)


def trace(module, x=X):
    tracer = torch.fx.Tracer()
    tracer.proxy_buffer_attributes = True
    return torch.fx.GraphModule(module, tracer.trace(module))


def trace_aten(module, x=X):
    before = [buffer.clone() for buffer in module.buffers()]
    gm = make_fx(module)(x)
    for buffer, value in zip(module.buffers(), before):  # tracing ran the module once
        buffer.copy_(value)
    return gm


def export(module, x=X):
    return torch.export.export(module, (x,))


CAPTURES = {
    "fx": trace,
    "aten": trace_aten,
    "export": lambda module, x=X: export(module, x).module(),
    "program": export,
    "core": lambda module, x=X: export(module, x).run_decompositions(),
}


def callable_of(captured):
    if isinstance(captured, torch.export.ExportedProgram):
        captured.validate()
        return captured.module()
    return captured


def calls(gm):
    """The bare names of the functions, methods and modules that a graph calls."""
    targets = [node.target for node in gm.graph.nodes if node.op.startswith("call_")]
    names = [target if isinstance(target, str) else target.__name__ for target in targets]
    return [name.partition(".")[0] for name in names if not name.startswith(("_guards_fn", "_assert_tensor_meta"))]


def observe(module, x=X):
    """Three calls by a caller who overwrites each result, and the random state after them."""
    torch.manual_seed(0)
    seen = []
    with torch.no_grad():
        for _ in range(3):
            outputs = tree_leaves(module(x.clone()))
            seen.append(copy.deepcopy(outputs))
            for output in outputs:
                if isinstance(output, torch.Tensor):
                    output.fill_(7)
    return seen, torch.get_rng_state()


def assert_same(actual, expected, x=X):
    torch.testing.assert_close(observe(actual, x), observe(expected, x), equal_nan=True)


def assert_sound(module, ir):
    """Checks both passes against eager, and returns the folded module."""
    captured = CAPTURES[ir](copy.deepcopy(module))
    split = copy.deepcopy(split_constants(captured))
    split.refresh()
    assert_same(split, copy.deepcopy(module))
    fold_constants(captured)
    assert not fold_constants(captured)
    folded = callable_of(captured)
    folded.graph.lint()
    assert_same(folded, copy.deepcopy(module))
    return folded
