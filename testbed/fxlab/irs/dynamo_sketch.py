"""A sketch of `dynamo`: a torch-level graph with the weights as placeholders, recorded from one real run."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx
from torch.fx._lazy_graph_module import _LazyGraphModule
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from fxlab.irs.packing import named_tensors
from fxlab.irs.sketch import Level, SketchRecorder


class Recording(NamedTuple):
    """The graph takes the inputs, the weights and any tangents. It gives the tensor outputs and any gradients."""

    gm: fx.GraphModule
    leaves: list[Any]  # of the program's result
    structure: pytree.TreeSpec
    differentiable: Sequence[int] = ()  # the outputs that have tangents

    def result(self, tensors: Sequence[Any]) -> Any:
        remaining = iter(tensors)
        leaves = [next(remaining) if isinstance(leaf, torch.Tensor) else leaf for leaf in self.leaves]
        return pytree.tree_unflatten(leaves, self.structure)


def tensors_in(values: Any) -> list[torch.Tensor]:
    return [value for value in pytree.tree_leaves(values) if isinstance(value, torch.Tensor)]


class _TorchRecorder(TorchFunctionMode):
    """As a mode, it records the functions that a layer calls, since Dynamo inlines layers."""

    def __init__(self, net: torch.nn.Module) -> None:
        super().__init__()
        self.graph, self.fake = fx.Graph(), SketchRecorder(net, Level()).fake
        self.nodes: dict[int, tuple[fx.Node, Any]] = {}  # holding the value keeps its id its own

    def bind(self, node: fx.Node, value: Any) -> None:
        node.meta["example_value"], self.nodes[id(value)] = self.fake(value), (node, value)

    def argument(self, value: Any) -> Any:
        if id(value) in self.nodes:
            return self.nodes[id(value)][0]
        if isinstance(value, dict):
            return {name: self.argument(item) for name, item in value.items()}
        if isinstance(value, list):  # fx has a class of its own for them
            return list(map(self.argument, value))
        return tuple(map(self.argument, value)) if type(value) is tuple else value

    def call(self, op: str, target: Any, args: Any, kwargs: Any) -> Any:
        operands = self.argument(tuple(args)), self.argument(dict(kwargs))
        result = getattr(args[0], target)(*args[1:], **kwargs) if op == "call_method" else target(*args, **kwargs)
        if tensors_in(result):  # sizes are constants
            self.bind(self.graph.create_node(op, target, *operands), result)
        elif isinstance(result, torch.autocast):  # the node that leaves the region takes it
            self.nodes[id(result)] = self.graph.create_node(op, target, *operands), result
        elif result is None:
            self.graph.create_node(op, target, *operands)
        return result

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_method = getattr(torch.Tensor, func.__name__, None) is func
        op, target = ("call_method", func.__name__) if is_method else ("call_function", func)
        result = self.call(op, target, args, kwargs or {})
        # A layer takes several results apart out of the mode's sight.
        if isinstance(result, tuple | list) and id(result) in self.nodes:
            for index, item in enumerate(result):
                if isinstance(item, torch.Tensor):
                    self.call("call_function", operator.getitem, (result, index), {})
        return result


def record_torch(net: fx.GraphModule, inputs: Sequence[torch.Tensor], weights: Sequence[torch.Tensor]) -> Recording:
    """`net` is the program's emitted graph, which has its spellings. The run makes the program's writes."""
    recorder = _TorchRecorder(net)
    for index, value in enumerate([*inputs, *weights]):
        recorder.bind(recorder.graph.placeholder(f"l_x{index}_"), value)

    class Run(fx.Interpreter):
        def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
            return recorder.call("call_function", target, args, kwargs)

        def call_method(self, target: Any, args: Any, kwargs: Any) -> Any:
            return recorder.call("call_method", target, args, kwargs)

        def call_module(self, target: Any, args: Any, kwargs: Any) -> Any:
            with recorder:
                return super().call_module(target, args, kwargs)

        def get_attr(self, target: Any, args: Any, kwargs: Any) -> Any:
            with recorder:  # reading a parametrized weight computes it
                return super().get_attr(target, args, kwargs)

    with torch.no_grad():
        leaves, structure = pytree.tree_flatten(Run(net).run(*inputs))
    recorder.graph.output(recorder.argument(tuple(tensors_in(leaves))))
    return Recording(_LazyGraphModule({}, recorder.graph), leaves, structure)


class SketchedCompiler:
    """Called as the program is. Its backend is given a recording, where `torch.compile` would trace."""

    trains = False  # it has another graph for training

    def __init__(self, net: Any, example: Callable[[], list[Any]], backend: Any, wrap: Any) -> None:
        self.net, self.example, self.backend, self.wrap = net, example, backend, wrap
        self.weights = list({id(value): value for _, value in named_tensors(net)}.values())
        self._functions: dict[bool, Callable[..., Any]] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.prepare(torch.is_grad_enabled())(*args, *kwargs.values(), *self.weights)

    def prepare(self, training: bool) -> Callable[..., Any]:
        """Shows the pass its graphs, without running them."""
        training = training and self.trains
        if training not in self._functions:
            with torch.random.fork_rng([]):
                recording = self.record(training)
            function = self.compile(recording)
            self._functions[training] = self.wrap(lambda *inputs: recording.result(function(*inputs)))
        return self._functions[training]

    def record(self, training: bool) -> Recording:
        return record_torch(self.net, self.example(), self.weights)

    def compile(self, recording: Recording) -> Any:
        return self.backend(recording.gm, [*self.example(), *self.weights])
