"""The real mode: run the graph, on copies of whatever it may write to."""

from typing import Any

import torch
from torch import fx, nn

from fxlab.passes._random_state import restoring_random_state
from fxlab.passes._shapes.children import fetch, walked_graphs
from fxlab.passes._shapes.effects import module_may_write, name_of, written_arguments
from fxlab.passes._shapes.metadata import describe
from fxlab.passes._shapes.objects import ObjectCopier
from fxlab.passes._shapes.standins import TensorCopier, module_standin, storage_id
from fxlab.passes._shapes.trees import instances, map_instances
from fxlab.passes._shapes.walker import Hook, Note, Walker, invoke, log


class _WritesParameter(BaseException):
    """Raised before the write. Not an Exception, so that nothing between here and the retry catches it."""


def run_real(gm: fx.GraphModule, inputs: list[Any], hook: Hook | None = None) -> tuple[Any, Walker]:
    """Parameters are large and rarely written, so they are copied only once a node is about to write one."""
    try:
        return _run(gm, inputs, hook, copy_parameters=False)
    except _WritesParameter:
        log.debug("a node may write to a parameter, so the run starts again on copies")
        return _run(gm, inputs, hook, copy_parameters=True)


def _run(gm: fx.GraphModule, inputs: list[Any], hook: Hook | None, *, copy_parameters: bool) -> tuple[Any, Walker]:
    walker = _RealWalker(gm, hook, copy_parameters=copy_parameters)
    with restoring_random_state():
        try:
            return walker.run(gm, map_instances(torch.Tensor, walker.protect, walker.copy_objects(inputs))), walker
        finally:
            walker.leave_regions()
            for generator, state in walker.generators.items():
                generator.set_state(state)


def _writers(gm: fx.GraphModule) -> dict[fx.Node, Any]:
    """Each node that may write, nested ones included, with the arguments at risk."""
    writers: dict[fx.Node, Any] = {}
    for node in gm.graph.nodes:
        if children := walked_graphs(gm, node):
            for child in children:
                writers |= _writers(child)
        elif node.op == "call_module":
            if module_may_write(fetch(gm, node.target)):
                writers[node] = [node.args, node.kwargs]
        elif node.op in ("call_function", "call_method") and (written := written_arguments(node)):
            writers[node] = written
    return writers


class _RealWalker(Walker):
    def __init__(self, gm: fx.GraphModule, hook: Hook | None, *, copy_parameters: bool) -> None:
        super().__init__(hook)
        self.generators: dict[torch.Generator, torch.Tensor] = {}
        self._writers = _writers(gm)
        self._copy_parameters = copy_parameters
        self._copy = TensorCopier()
        self.copy_objects = ObjectCopier(self.protect)
        self._modules: dict[int, nn.Module] = {}
        self._lent: set[int] = set()  # storages of the parameters that were not copied
        self._copied: set[int] = set()

    def protect(self, tensor: torch.Tensor, *, may_lend: bool = True) -> torch.Tensor:
        if not self._writers:
            return tensor
        if self._copy_parameters or nn.parameter.is_lazy(tensor):
            return self._copy(tensor)
        key = storage_id(tensor)
        lend = may_lend and isinstance(tensor, nn.Parameter) and key not in self._copied
        if not lend and key in self._lent:
            raise _WritesParameter  # a copy would no longer share memory with the parameter
        (self._lent if lend else self._copied).add(key)
        return tensor if lend else self._copy(tensor)

    def attribute(self, value: Any) -> Any:
        if isinstance(value, nn.Module):
            return value
        return map_instances(torch.Tensor, self.protect, self.copy_objects(value))

    def call(self, node: fx.Node, module: nn.Module | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for argument in (*args, *kwargs.values()):
            if type(argument) is torch.Generator and argument not in self.generators:
                self.generators[argument] = argument.get_state()
        if node in self._writers:
            if name_of(node.target) == "backward" and not self._copy_parameters:
                raise _WritesParameter  # it reaches their `.grad`
            if self._lent and any(storage_id(t) in self._lent for t in self._at_risk(node, args, kwargs)):
                raise _WritesParameter
            module, args, kwargs = map_instances(nn.Module, self._standin, (module, args, kwargs))
        elif module is not None and self._writers and (self._copy_parameters or module._buffers):
            module = self._standin(module)  # it must see what other nodes wrote to its state
        return invoke(node, module, args, kwargs)

    def _at_risk(self, node: fx.Node, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[torch.Tensor]:
        written = set(instances(fx.Node, self._writers[node]))
        pairs = zip((*node.args, *node.kwargs.values()), (*args, *kwargs.values()))
        return instances(
            torch.Tensor, [value for argument, value in pairs if written & {*instances(fx.Node, argument)}]
        )

    def _standin(self, module: nn.Module) -> nn.Module:
        may_lend = not module_may_write(module)
        return module_standin(module, lambda tensor: self.protect(tensor, may_lend=may_lend), self._modules)

    def note(self, node: fx.Node, value: Any) -> Note:
        described = describe(value) if isinstance(value, torch.Tensor) else self.nested_metadata(value)
        return {"tensor_meta": described, "type": type(value)}

    def metadata(self, leaf: Any) -> Any:
        return describe(leaf) if isinstance(leaf, torch.Tensor) else leaf

    def control_flow(self, node: fx.Node, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if name == "associative_scan":  # eager runs its body on slices of every length
            return invoke(node, None, args, kwargs)
        operator = getattr(torch.ops.higher_order, name)
        walked = [self._walking(each) if isinstance(each, fx.GraphModule) else each for each in args]
        if not (torch.is_grad_enabled() and any(each.requires_grad for each in instances(torch.Tensor, args))):
            return operator(*walked, **kwargs)
        # For gradients the operator traces its children, and runs graphs of its own in their place.
        with restoring_random_state(), torch.no_grad():
            operator(*walked, **kwargs)
        return operator(*args, **kwargs)

    def _walking(self, gm: fx.GraphModule) -> Any:
        return lambda *operands: self.call_graph(gm, operands)
