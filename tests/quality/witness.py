"""A small judge of "same as eager" for hand-written programs, independent of the testbed that the passes measure."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch.export import Dim, ExportedProgram, export
from torch.fx import Graph, Interpreter, symbolic_trace
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.infra.pass_base import PassResult
from torch.utils._pytree import tree_flatten, tree_leaves

TOLERANCES = {torch.float64: 1e-11, torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 5e-2}


def floats(*shape, dtype=torch.float32):
    """Distinct values of both signs."""
    return (torch.arange(1, torch.Size(shape).numel() + 1) * 1.7).sin().mul(3).reshape(shape).to(dtype)


def ints(*values):
    return torch.tensor(values)


class Program(torch.nn.Module):
    """Runs `function`, which gets the module first if there are attributes to read."""

    def __init__(self, function, attributes):
        super().__init__()
        self.function, self.stateful = function, bool(attributes)
        for name, value in attributes.items():
            (self.register_buffer if type(value) is torch.Tensor else self.__setattr__)(name, value)

    def run(self, *args):
        return self.function(self, *args) if self.stateful else self.function(*args)


class Unary(Program):
    def forward(self, x):
        return self.run(x)


class Binary(Program):
    def forward(self, x, y):
        return self.run(x, y)


@dataclass
class Witness:
    """A program on which the twin fires and is right, and the faulty pass breaks the oracle named `breaks`."""

    breaks: str
    function: Callable
    args: tuple
    others: tuple = ()  # further inputs, which the graph wasn't captured on
    dynamic: bool = False  # dim 0 of every input
    attributes: dict = field(default_factory=dict)

    def module(self):
        return (Unary, Binary)[len(self.args) - 1](self.function, copy.deepcopy(self.attributes)).eval()


def capture(witness, ir):
    module, args = witness.module(), copy.deepcopy(witness.args)
    if ir == "fx":
        return symbolic_trace(module)
    if ir == "aten":
        return make_fx(module, tracing_mode="symbolic" if witness.dynamic else "real")(*args)
    program = export(module, args, dynamic_shapes=[{0: Dim.DYNAMIC} for _ in args] if witness.dynamic else None)
    return program.run_decompositions() if ir == "core" else program


def _guards(graph):
    values = tree_leaves([node.meta.get("val") for node in graph.nodes])
    environments = {getattr(getattr(value, "fake_mode", None), "shape_env", None) for value in values} - {None}
    return sum(len(environment.guards) for environment in environments)


def apply(graph_pass, captured, args):
    """Call a pass in the form that its signature asks for. Returns the module, whether it changed, and faults."""
    parameters = inspect.signature(graph_pass).parameters
    wanted = next(iter(parameters.values())).annotation
    if isinstance(captured, ExportedProgram) and wanted is not ExportedProgram:
        captured = captured.module()
    code, guards = str(captured.graph), _guards(captured.graph)
    extra = (args,) if "example_inputs" in parameters else ()
    result = graph_pass(captured.graph if wanted is Graph else captured, *extra)
    fired, claim = str(captured.graph) != code, result.modified if isinstance(result, PassResult) else result
    faults = {"modified"} if isinstance(claim, bool) and claim != fired else set()
    if _guards(captured.graph) > guards:
        faults.add("guard")
    if wanted is Graph:
        captured.recompile()
    return captured.module() if wanted is ExportedProgram else captured, fired, faults


def _close(expected, actual):
    tolerance = TOLERANCES.get(expected.dtype, 0)
    return torch.allclose(actual.double(), expected.double(), rtol=tolerance, atol=tolerance, equal_nan=True)


def _observe(module, args):
    """Two seeded calls' outputs followed by the inputs, or None if the module raises."""
    args = copy.deepcopy(args)
    torch.manual_seed(0)
    try:
        with torch.no_grad():
            return tree_flatten((module(*args), module(*args), args))
    except (RuntimeError, IndexError):
        return None


def _sharing(tensors):
    return [[torch._C._is_alias_of(a, b) for a in tensors] for b in tensors]


def difference(reference, module, args):
    """The first oracle on which two modules disagree, if any."""
    expected, actual = _observe(reference, args), _observe(module, args)
    if expected is None or actual is None:
        return None if expected is actual else "raises" if actual is None else "checks"
    pairs = list(zip(expected[0], actual[0]))
    if expected[1] != actual[1] or any((a.shape, a.dtype) != (b.shape, b.dtype) for a, b in pairs):
        return "structure"
    if not all(_close(a, b) for a, b in pairs):
        return "values"
    return "aliasing" if _sharing(expected[0]) != _sharing(actual[0]) else None


class _MetadataCheck(Interpreter):
    accurate = True

    def run_node(self, node):
        real, recorded = super().run_node(node), node.meta.get("val")
        if isinstance(real, torch.Tensor) and isinstance(recorded, torch.Tensor):
            shape = tuple(size if isinstance(size, int) else size.node.hint for size in recorded.shape)
            self.accurate &= recorded.dtype == real.dtype and len(shape) == real.dim()
            self.accurate &= all(size in (None, actual) for size, actual in zip(shape, real.shape))
        return real


def judge(graph_pass, witness, ir):
    """Whether the pass fired, and the names of what it broke."""
    captured = capture(witness, ir)
    try:
        module, fired, faults = apply(graph_pass, captured, witness.args)
    except RuntimeError:
        return True, {"raises"}
    try:
        module.graph.lint()
        checker = _MetadataCheck(copy.deepcopy(module))
    except RuntimeError:
        return fired, {"health"}
    reference = witness.module()
    faults |= {difference(reference, module, args) for args in (witness.args, *witness.others)} - {None}
    if not faults:
        checker.run(*copy.deepcopy(witness.args))
        faults = set() if checker.accurate else {"health"}
    return fired, faults


def assert_only_the_faulty_pass_is_wrong(mutant, witness):
    assert judge(mutant.twin, witness, mutant.ir) == (True, set())
    assert judge(mutant.faulty, witness, mutant.ir)[1] == {witness.breaks}
