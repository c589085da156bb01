"""Folding an `ExportedProgram`, whose weights are placeholders described by its signature."""

from typing import Any

from torch import Tensor, nn
from torch._subclasses import FakeTensor
from torch.export import ExportedProgram, ExportGraphSignature
from torch.export.graph_signature import InputKind, InputSpec, OutputKind, TensorArgument
from torch.fx import GraphModule, Node

from fxlab._checked import CallCheck, make_checked
from fxlab.passes._folding._analysis import Analysis
from fxlab.passes._folding._attributes import attribute_targets, fresh_names, remove_unread
from fxlab.passes._folding._conditions import NoGradients
from fxlab.passes._folding._metadata import Meta
from fxlab.passes._folding._plan import FoldPlan, Options
from fxlab.passes._folding._reliance import checks_for
from fxlab.passes._folding._replacing import tensors_to_store
from fxlab.passes._folding._rewrite import editing

_WEIGHTS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)


class FoldedProgram(ExportedProgram):
    """An exported graph holds only operators, so the checks go on the modules that are made from it."""

    _checks: tuple[CallCheck, ...]

    def module(self, *args: Any, **kwargs: Any) -> GraphModule:
        module = make_checked(super().module(*args, **kwargs))
        module._checks = self._checks
        module._apply_checks()
        return module

    def run_decompositions(self, *args: Any, **kwargs: Any) -> ExportedProgram:
        return _with_checks(super().run_decompositions(*args, **kwargs), self._checks)


def _with_checks(program: ExportedProgram, checks: tuple[CallCheck, ...]) -> ExportedProgram:
    if checks:
        program.__class__ = FoldedProgram
        vars(program)["_checks"] = checks
    return program


def _input_specs(program: ExportedProgram) -> dict[Node, InputSpec]:
    placeholders = [node for node in program.graph.nodes if node.op == "placeholder"]
    return dict(zip(placeholders, program.graph_signature.input_specs, strict=True))


def _weights(program: ExportedProgram, specs: dict[Node, InputSpec]) -> dict[Node, Any]:
    values: dict[Any, Any] = {**program.constants, **program.state_dict}
    return {node: values.get(spec.target) for node, spec in specs.items() if spec.kind in _WEIGHTS}


def analyse_program(program: ExportedProgram, options: Options) -> Analysis:
    specs = _input_specs(program)
    weights = _weights(program, specs)
    outputs = program.graph_signature.output_specs
    written_back = {spec.target for spec in outputs if spec.kind is not OutputKind.USER_OUTPUT}
    paths = {node: str(specs[node].target) for node in weights}
    overwritten = [node for node in specs if paths.get(node, node.name) in written_back]
    # `unflatten` finds a preserved module call's arguments and results by node name.
    signatures = [entry.signature for entry in program.module_call_graph if entry.signature is not None]
    named = {argument.name for signature in signatures for argument in (*signature.inputs, *signature.outputs)}
    pinned = [*overwritten, *(node for node in program.graph.nodes if node.name in named)]
    gm, is_impure = program.graph_module, options.impure_fn
    return Analysis(gm, is_impure=is_impure, weights=weights, paths=paths, overwritten=overwritten, pinned=pinned)


def rewrite_program(
    program: ExportedProgram, analysis: Analysis, plan: FoldPlan, options: Options, metadata: dict[Node, Meta]
) -> tuple[dict[str, str], list[str]]:
    """Applies a plan. Returns the new buffers by node name, and the weights removed."""
    gm, specs = program.graph_module, _input_specs(program)
    weights = _weights(program, specs)
    tensors, literals = plan.tensors_and_literals()
    taken = {path.partition(".")[0] for path in (*program.state_dict, *program.constants, *gm._modules)}
    names = dict(zip(tensors, fresh_names(taken.__contains__)))
    checks = checks_for(program, analysis, plan, names)
    is_state = {node for node, value in weights.items() if isinstance(value, Tensor) and value in plan.written}
    removed = [node for node in plan.removed if node not in is_state]
    dropped = {str(specs[node].target): None for node in removed if node in specs}
    once_read = attribute_targets(removed)
    examples = (node.meta.get("val") for node in program.graph.nodes)
    fake_mode = next((example.fake_mode for example in examples if isinstance(example, FakeTensor)), None)

    # Export keeps its inputs in order: tokens, parameters, buffers, then the rest.
    leading = (InputKind.TOKEN, InputKind.PARAMETER, InputKind.BUFFER)
    with editing(gm) as edits:
        edits.set_metadata(metadata)
        tensors = tensors_to_store(edits, plan, options)
        names = {node: names[node] for node in tensors}
        successor = next(node for node in gm.graph.nodes if node not in specs or specs[node].kind not in leading)
        for node, name in names.items():
            edits.replace(node, "placeholder", node.name)
            # A placeholder's example is no view of another's, and belongs to no module call.
            node.meta = {key: entry for key, entry in node.meta.items() if key not in ("nn_module_stack", "torch_fn")}
            if fake_mode is not None:
                node.meta["val"] = fake_mode.from_tensor(tensors[node], static_shapes=True)
            if node is successor:
                successor = node.next
            else:
                edits.move_before(node, successor)
            specs[node] = InputSpec(InputKind.BUFFER, TensorArgument(node.name), name, persistent=True)
        edits.inline(literals)
        edits.erase(removed)

    # New objects throughout, since `run_decompositions` shares these between programs.
    input_specs = [specs[node] for node in gm.graph.nodes if node.op == "placeholder"]
    for spec in input_specs:
        dropped.pop(str(spec.target), None)
    program._graph_signature = ExportGraphSignature(input_specs, list(program.graph_signature.output_specs))
    program._state_dict = {name: value for name, value in program.state_dict.items() if name not in dropped}
    program._state_dict.update((name, tensors[node]) for node, name in names.items())
    for check in checks:
        # A saved program has no checks. Frozen, a weight that is both folded and read gets no partial gradient there.
        for path in program.state_dict.keys() & check.weights if isinstance(check, NoGradients) else ():
            if isinstance(weight := program.state_dict[path], nn.Parameter):
                program.state_dict[path] = nn.Parameter(weight.detach(), requires_grad=False)
    _with_checks(program, checks)
    program._constants = {name: value for name, value in program.constants.items() if name not in dropped}
    program._range_constraints = {s: r for s, r in program.range_constraints.items() if s not in plan.symbols}
    subgraphs = remove_unread(gm, attribute_targets(gm.graph.nodes), once_read, plan.written)
    return {node.name: name for node, name in names.items()}, [*dropped, *subgraphs]
