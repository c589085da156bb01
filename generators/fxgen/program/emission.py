"""Program to torch-level FX graph, without tracing: nothing is frozen, evaluated early or left out.

The graph is built by generated source, so that a reproducer can build the very same one with torch alone.
"""

from collections.abc import Callable
from itertools import groupby
from typing import Any

from fxgen.program import control_flow, scopes
from fxgen.program import dtypes as dt
from fxgen.program.classes import ClassWriter, output_expression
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


class _Emitter(SourceWriter):
    def __init__(self, paths: dict[int, str], device: str) -> None:
        super().__init__(self.value, device)
        self.paths = paths
        self.nodes: dict[int, str] = {}
        self.lines = ["graph = torch.fx.Graph()"]
        self.graph = "graph"  # the one that nodes are being added to
        self.parameters: dict[str, str] = {}  # a branch's placeholders
        self.children: list[str] = []  # the graphs that a branch holds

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

    def branch(self, branch: Lambda, closure: tuple[int, ...]) -> str:
        """A child graph. What the function closes over follows its own parameters."""
        outer, name = (self.graph, self.parameters, self.nodes, self.children), f"branch{len(self.lines)}"
        self.graph, self.children = name, []
        self.lines.append(f"{name} = torch.fx.Graph()")
        self.parameters = {parameter: self.add("placeholder", repr(parameter)) for parameter in branch.parameters}
        self.nodes = {value: self.add("placeholder", f"'outer{index}'") for index, value in enumerate(closure)}
        results = [self.argument(part) for part in branch.body]
        held = ", ".join(f"{child!r}: net.{child}" for child in self.children)
        self.lines += [f"{name}.output({results[-1]})", f"net.{name} = torch.fx.GraphModule({{{held}}}, {name})"]
        self.graph, self.parameters, self.nodes, self.children = outer
        self.children.append(name)
        return self.add("get_attr", repr(name))

    def higher_order(self, target: str, args: tuple[Any, ...]) -> str:
        """The call of a control-flow function, as the operator that a capture would record."""
        functions = [node for node in args if type(node) is Lambda]
        closure = Operation(Spelling.FUNCTION, target, tuple(functions)).reads
        outer = tuple(map(Ref, closure))

        def node(operator: str, *given: Any) -> str:
            spelled = [self.branch(x, closure) if type(x) is Lambda else self.argument(x) for x in given]
            return self.add("call_function", f"torch.ops.higher_order.{operator}", spelled)

        if target == control_flow.COND:
            return node("cond", *args[:3], (*args[3], *outer))
        if target == control_flow.WHILE_LOOP:
            return node("while_loop", *args, outer)
        if target == control_flow.SCAN:
            return node("scan", args[0], [args[1]], [args[2]], outer)
        listed = Lambda(args[0].parameters, (*args[0].body[:-1], [args[0].body[-1]]))
        return self.add("call_function", "operator.getitem", [node("map_impl", listed, [args[1]], list(outer)), "0"])

    def argument(self, node: Any) -> str:
        if type(node) is LocalName:
            return self.parameters[node.name]
        return repr(str(self.device)) if node is DEVICE else super().argument(node)

    def operation(self, node: Operation) -> str:
        target, args, kwargs = node.target, node.args, node.kwargs
        match node.spelling, target:
            case Spelling.FUNCTION, control_flow.COND | control_flow.WHILE_LOOP | control_flow.SCAN | control_flow.MAP:
                return self.higher_order(target, args)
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

    def run(self, steps: list[Step], is_needed: Callable[[int], bool]) -> None:
        """Steps of one scope. Autocast is as dynamo records it; the results of `no_grad` are detached."""
        autocast = "torch.amp.autocast_mode._{}_autocast".format
        if casts := scopes.AUTOCAST in steps[0].scope:
            options = [repr(self.device.partition(":")[0]), "torch.bfloat16", "True", "None"]
            entered = self.add("call_function", autocast("enter"), options)
        for step in steps:
            self.step(step)
        if casts:
            self.add("call_function", autocast("exit"), [entered])
        for value, kind in (result for step in steps if scopes.NO_GRAD in step.scope for result in step.results):
            if is_needed(value) and kind.shape is not None and kind.dtype not in dt.DISCRETE:
                self.nodes[value] = self.add("call_method", "'detach'", [self.nodes[value]])


def graph_source(program: ProgramData, device: str) -> str:
    """Source of `emit(net)`, which gives the program's GraphModule. It needs `import operator`."""
    written = ClassWriter(program, "cpu")
    program, emitter = written.program, _Emitter({key: home.path for key, home in written.first_home.items()}, device)
    placeholders = [emitter.add("placeholder", repr(each.name)) for each in written.arguments]
    for each, node in zip(written.arguments, placeholders):
        emitter.nodes |= {} if each.id is None else {each.id: node}
        emitter.nodes |= {
            x.id: emitter.add("call_function", "operator.getitem", [node, repr(key)]) for key, x in each.items
        }
    for _, group in groupby(enumerate(program.steps), lambda item: item[1].scope):
        positions, steps = zip(*group)
        emitter.run(list(steps), lambda value, end=positions[-1]: written.last_read.get(value, -1) > end)  # type: ignore[misc]
    output = output_expression(program, emitter.value)
    lines = [*emitter.lines, f"graph.output(({output}))", "return torch.fx.GraphModule(net, graph)"]
    return "def emit(net):\n" + "".join(f"    {line}\n" for line in lines)
