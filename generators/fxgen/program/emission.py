"""Program to torch-level FX graph, without tracing: nothing is frozen, evaluated early or left out.

The graph is built by generated source, so that a reproducer can build the very same one with torch alone.
"""

import ast
import re

from fxgen.program.records import REFERENCE, Program, Step
from fxgen.program.rendering import attribute_paths, device_argument, names, output_expression

_OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor",
    ast.LShift: "lshift", ast.RShift: "rshift", ast.USub: "neg", ast.Invert: "invert",
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
}  # fmt: skip
_BRANCH_PARAMETERS = ("t", "u")


def _is_value(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and (node.id in _BRANCH_PARAMETERS or re.fullmatch(r"_\d+", node.id) is not None)


def _is_operation(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) not in ("float", "slice", "torch.device")


def _needs_nodes(node: ast.AST) -> bool:
    return any(_is_value(part) or _is_operation(part) for part in ast.walk(node))


class _Emitter:
    def __init__(self, program: Program, device: str) -> None:
        self.program, self.device = program, device
        self.names, self.paths = names(program), attribute_paths(program)
        self.layers = {leaf.id for leaf in program.leaves if leaf.kind == "layer"}
        self.nodes: dict[int, str] = {}
        self.lines = ["graph = torch.fx.Graph()"]
        self.graph = "graph"  # the one that nodes are being added to
        self.parameters: dict[str, str] = {}  # a branch's placeholders

    def add(self, method: str, target: str, args: list[str] | None = None, kwargs: str = "") -> str:
        name = f"n{len(self.lines)}"
        arguments = "" if args is None else f", ({', '.join(args)}{',' * (len(args) == 1)})"
        self.lines.append(f"{name} = {self.graph}.{method}({target}{arguments}{f', {{{kwargs}}}' if kwargs else ''})")
        return name

    def value(self, value: int) -> str:
        if value not in self.nodes:
            self.nodes[value] = self.add("get_attr", repr(self.paths[value]))
        return self.nodes[value]

    def operator(self, name: str, *operands: ast.expr) -> str:
        return self.add("call_function", f"operator.{name}", [self.expression(operand) for operand in operands])

    def call(self, node: ast.Call) -> str:
        function = ast.unparse(node.func)
        if function == "torch.cond":
            function = "torch.ops.higher_order.cond"
        if function == "torch._check" and node.args:
            # Its message is a function, which no node can hold.
            return self.add("call_function", function, [self.expression(node.args[0])])
        receiver = node.func.value if isinstance(node.func, ast.Attribute) and _needs_nodes(node.func) else None
        args = [self.expression(argument) for argument in [*([receiver] if receiver else []), *node.args]]
        kwargs = ", ".join(f"{item.arg!r}: {self.expression(item.value)}" for item in node.keywords)
        if _is_value(node.func):
            return self.add("call_module", repr(self.paths[int(function[1:])]), args, kwargs)
        if receiver:
            return self.add("call_method", repr(function.rpartition(".")[2]), args, kwargs)
        return self.add("call_function", function, args, kwargs)

    def branch(self, parameters: ast.arguments, body: ast.expr) -> str:
        outer, self.graph = self.graph, (name := f"branch{len(self.lines)}")
        self.lines.append(f"{name} = torch.fx.Graph()")
        self.parameters = {item.arg: self.add("placeholder", repr(item.arg)) for item in parameters.args}
        # In `check or result`, the check gives None.
        results = [self.expression(part) for part in (body.values if isinstance(body, ast.BoolOp) else [body])]
        self.lines += [f"{name}.output({results[-1]})", f"net.{name} = torch.fx.GraphModule({{}}, {name})"]
        self.graph = outer
        return self.add("get_attr", repr(name))

    def expression(self, node: ast.expr) -> str:
        match node:
            case ast.Name() if _is_value(node):
                return self.parameters.get(node.id) or self.value(int(node.id[1:]))
            case ast.Lambda(parameters, body):
                return self.branch(parameters, body)
            case ast.Slice(lower, upper, step):
                return f"slice({', '.join(self.expression(part) if part else 'None' for part in (lower, upper, step))})"
            case ast.Tuple(items):
                return f"({', '.join(map(self.expression, items))}{',' * (len(items) == 1)})"
            case ast.List(items):
                return f"[{', '.join(map(self.expression, items))}]"
            case _ if not _needs_nodes(node):
                return ast.unparse(node)
            case ast.Call():
                return self.call(node)
            case ast.BinOp(ast.UnaryOp(ast.USub(), ast.Constant()) as base, ast.Pow(), exponent):
                # FX writes `operator.pow(-2, x)` as `-2 ** x`, which is `-(2 ** x)`.
                return self.add("call_function", "torch.pow", [self.expression(base), self.expression(exponent)])
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                return self.operator(_OPERATORS[type(operator)], left, right)
            case ast.UnaryOp(operator, operand):
                return self.operator(_OPERATORS[type(operator)], operand)
            case ast.Subscript(owner, index):
                return self.operator("getitem", owner, index)
            case ast.Attribute(owner, name):
                return self.add("call_function", "getattr", [self.expression(owner), repr(name)])
        raise ValueError(f"can't emit {ast.unparse(node)!r} as FX nodes")

    def step(self, step: Step) -> None:
        code = REFERENCE.sub(r"_\1", step.code).replace("$device", device_argument(self.device))
        match ast.parse(code).body[0]:
            case ast.Assign([ast.Subscript(owner, index)], value):
                self.operator("setitem", owner, index, value)
            case ast.AugAssign(ast.Subscript(owner, index) as part, operator, value):
                updated = self.operator("i" + _OPERATORS[type(operator)], part, value)
                self.add("call_function", "operator.setitem", [self.expression(owner), self.expression(index), updated])
            case ast.AugAssign(target, operator, value):
                self.nodes[step.reads[0]] = self.operator("i" + _OPERATORS[type(operator)], target, value)
            case ast.Expr(value):
                node = self.expression(value)
                for position, result in enumerate(step.ids):
                    lone = len(step.results) == 1
                    self.nodes[result] = (
                        node if lone else self.add("call_function", "operator.getitem", [node, str(position)])
                    )


def graph_source(program: Program, device: str) -> str:
    """Source of `emit(net)`, which gives the program's GraphModule. It needs `import operator`."""
    emitter = _Emitter(program, device)
    for leaf in program.input_leaves():
        emitter.nodes[leaf.id] = emitter.add("placeholder", repr(emitter.names[leaf.id]))
    for step in program.steps:
        emitter.step(step)
    output = output_expression(program, emitter.value)
    lines = [*emitter.lines, f"graph.output(({output}))", "return torch.fx.GraphModule(net, graph)"]
    return "def emit(net):\n" + "".join(f"    {line}\n" for line in lines)
