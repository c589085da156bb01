"""Program to torch-level FX graph, without tracing: nothing is frozen, evaluated early or left out.

The graph is built by generated source, so that a reproducer can build the very same one with torch alone.
"""

from typing import Any

from fxgen.program.expressions import (
    DEVICE,
    Lambda,
    LocalName,
    Operation,
    Ref,
    SourceWriter,
    Spelling,
    source,
    tuple_source,
)
from fxgen.program.records import ProgramData, Step
from fxgen.program.rendering import attribute_paths, names, output_expression


class _Emitter(SourceWriter):
    def __init__(self, program: ProgramData, device: str) -> None:
        super().__init__(self.value, device)
        self.names, self.paths = names(program), attribute_paths(program)
        self.nodes: dict[int, str] = {}
        self.lines = ["graph = torch.fx.Graph()"]
        self.graph = "graph"  # the one that nodes are being added to
        self.parameters: dict[str, str] = {}  # a branch's placeholders

    def add(self, method: str, target: str, args: list[str] | None = None, kwargs: str = "") -> str:
        name = f"n{len(self.lines)}"
        arguments = "" if args is None else f", {tuple_source(args)}"
        self.lines.append(f"{name} = {self.graph}.{method}({target}{arguments}{f', {{{kwargs}}}' if kwargs else ''})")
        return name

    def value(self, value: int) -> str:
        if value not in self.nodes:
            self.nodes[value] = self.add("get_attr", repr(self.paths[value]))
        return self.nodes[value]

    def call(self, method: str, target: str, args: Any, kwargs: Any = ()) -> str:
        spelled = [self.argument(node) for node in args]
        given = [(key, node) for key, node in kwargs if node is not DEVICE or self.device != "cpu"]
        return self.add(method, target, spelled, ", ".join(f"{key!r}: {self.argument(node)}" for key, node in given))

    def python_operator(self, name: str, *operands: Any) -> str:
        return self.call("call_function", f"operator.{name}", operands)

    def branch(self, branch: Lambda) -> str:
        outer, self.graph = self.graph, (name := f"branch{len(self.lines)}")
        self.lines.append(f"{name} = torch.fx.Graph()")
        self.parameters = {parameter: self.add("placeholder", repr(parameter)) for parameter in branch.parameters}
        results = [self.argument(part) for part in branch.body]
        self.lines += [f"{name}.output({results[-1]})", f"net.{name} = torch.fx.GraphModule({{}}, {name})"]
        self.graph = outer
        return self.add("get_attr", repr(name))

    def argument(self, node: Any) -> str:
        match node:
            case LocalName(name):
                return self.parameters[name]
            case Lambda():
                return self.branch(node)
        return repr(str(self.device)) if node is DEVICE else super().argument(node)

    def operation(self, node: Operation) -> str:
        target, args, kwargs = node.target, node.args, node.kwargs
        match node.spelling, target:
            case Spelling.FUNCTION, "torch.cond":
                return self.call("call_function", "torch.ops.higher_order.cond", args, kwargs)
            case Spelling.FUNCTION, "torch._check":
                # Its message is a function, which no node can hold.
                return self.call("call_function", target, args[:1])
            case Spelling.FUNCTION, _:
                return self.call("call_function", target, args, kwargs)
            case Spelling.METHOD, _:
                return self.call("call_method", repr(target), args, kwargs)
            case Spelling.LAYER, _:
                return self.call("call_module", repr(self.paths[args[0].id]), args[1:], kwargs)
            case Spelling.ATTRIBUTE, _:
                return self.call("call_function", "getattr", (args[0], target))
            case Spelling.ASSIGNMENT, _:
                return self.assignment(target, *args)
            case Spelling.OPERATOR, _ if all(isinstance(operand, int | float) for operand in args):
                return source(node)
            case Spelling.OPERATOR, "pow" if isinstance(args[0], int | float) and source(args[0]).startswith("-"):
                # FX writes `operator.pow(-2, x)` as `-2 ** x`, which is `-(2 ** x)`.
                return self.call("call_function", "torch.pow", args)
        return self.python_operator(target, *args)

    def assignment(self, target: str, place: Ref | Operation, value: Any) -> str:
        if isinstance(place, Ref):
            self.nodes[place.id] = self.python_operator(f"i{target.rstrip('_')}", place, value)
            return self.nodes[place.id]
        if target == "setitem":
            return self.python_operator("setitem", *place.args, value)
        updated = self.python_operator(f"i{target.rstrip('_')}", place, value)
        return self.add("call_function", "operator.setitem", [*map(self.argument, place.args), updated])

    def step(self, step: Step) -> None:
        node = self.operation(step.operation)
        for position, result in enumerate(step.ids):
            lone = len(step.results) == 1
            self.nodes[result] = node if lone else self.add("call_function", "operator.getitem", [node, str(position)])


def graph_source(program: ProgramData, device: str) -> str:
    """Source of `emit(net)`, which gives the program's GraphModule. It needs `import operator`."""
    emitter = _Emitter(program, device)
    for leaf in program.input_leaves():
        emitter.nodes[leaf.id] = emitter.add("placeholder", repr(emitter.names[leaf.id]))
    for step in program.steps:
        emitter.step(step)
    output = output_expression(program, emitter.value)
    lines = [*emitter.lines, f"graph.output(({output}))", "return torch.fx.GraphModule(net, graph)"]
    return "def emit(net):\n" + "".join(f"    {line}\n" for line in lines)
