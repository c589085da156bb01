"""What ExecuTorch's backends have in common. Reproducers embed the functions, so those use only torch and it."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import torch

from fxlab.contract import Contract
from fxlab.hosts.base import ON_A_DEVICE, Host
from fxlab.hosts.executorch.edge import overloads_to_keep
from fxlab.hosts.executorch.stages import Listed, runs_before_edge
from fxlab.hosts.export import with_pass_result
from fxlab.judge.outcomes import adopt
from fxlab.subjects.hints import scan

_DIALECTS = {f"{name.title()}OpOverload{end}": name for name in ("edge", "backend") for end in ("", "Packet")}


def through_executorch(call: Any, program: Any) -> Any:
    from executorch.exir.pass_manager import ExportedProgramPassManager

    try:
        return ExportedProgramPassManager([with_pass_result(call)])(program).exported_program
    except Exception as error:
        # The manager wraps whatever a pass raises in a bare Exception.
        raise (error.__cause__ if type(error) is Exception and error.__cause__ else error) from None


def in_place_and_unverified(call: Any, program: Any) -> Any:
    """For a backend that verifies a program only when its last pass has run."""
    from executorch.exir.program._program import _get_updated_graph_signature

    program = adopt(program, call(getattr(program, "graph_module", program)))
    if isinstance(program, torch.export.ExportedProgram):
        program._graph_signature = _get_updated_graph_signature(program.graph_signature, program.graph_module)
    return program


def through_a_delegate(call: Any, program: Any) -> Any:
    """A device may have no int64, and no tensor of rank 0. Its runtime gives the outputs their old types back.

    Before quantization, `program` is a module that holds its own weights.
    """
    declared = torch.fx.map_arg(program.graph.output_node().args[0], lambda node: node.meta.get("val"))
    program = adopt(program, call(getattr(program, "graph_module", program)))
    output = program.graph.output_node()
    results = list(output.args[0])
    for index, (old, node) in enumerate(zip(declared, results)):
        if isinstance(old, torch.Tensor) and isinstance(new := getattr(node, "meta", {}).get("val"), torch.Tensor):
            with program.graph.inserting_before(output):
                if (old.dim(), new.dim()) == (0, 1):
                    node = program.graph.call_function(torch.ops.aten.squeeze_copy.dims, (node, [0]))
                if (old.dtype, new.dtype) == (torch.int64, torch.int32):
                    node = program.graph.call_function(torch.ops.aten._to_copy.default, (node,), {"dtype": old.dtype})
            results[index] = node
    if results != list(output.args[0]):
        output.args, output.meta = (tuple(results),), {}
    return in_place_and_unverified(lambda gm: None, program)


def to_executorch(program: Any) -> None:
    """An operator from outside ATen may have its kernel only on the device."""
    from executorch.exir import EdgeCompileConfig, EdgeProgramManager

    manager = EdgeProgramManager(copy.deepcopy(program), compile_config=EdgeCompileConfig(_check_ir_validity=False))
    try:
        manager.to_executorch()
    except RuntimeError as error:
        if not str(error).startswith("Missing out variants") or "'aten::" in str(error):
            raise


def lowered(program: Any, *partitioners: Any) -> Any:
    from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower

    config = EdgeCompileConfig(_check_ir_validity=False)
    return to_edge_transform_and_lower(program, partitioner=list(partitioners), compile_config=config)


class ExecuTorch(Host):
    name, own_irs = "ExecuTorch", ("edge",)
    packages: tuple[str, ...] = ("executorch",)
    manage: Any = staticmethod(in_place_and_unverified)
    is_a_device = is_general = True
    imports_first = {"executorch.backends.transforms.fuse_conv_with_clamp": "executorch.backends.vulkan"}  # a cycle
    namespaces = ("dim_order_ops",)
    before_edge: tuple[str, ...] = ("export", "core")  # the IRs of the passes that run then

    def listed(self) -> Listed:
        return Listed()

    def irs(self, a_pass: Any) -> Sequence[Any]:
        if self.is_general and (hints := scan([a_pass])).dialects and "aten" not in hints.levels:
            return self.own_irs
        if (before := runs_before_edge(a_pass, self.listed)) is None and self.is_general:
            return (*self.own_irs, "export")
        return self.before_edge if before else self.own_irs

    def contract(self, a_pass: Any) -> Contract:
        """A pass that reads `meta["spec"]` runs after the one that writes it."""
        if not (self.is_general and self.ir == "edge" and "spec" in scan([a_pass]).words):
            return ON_A_DEVICE
        from executorch.exir.passes import SpecPropPass

        return replace(ON_A_DEVICE, after=(SpecPropPass,))

    def lifts(self, ir: str) -> bool:
        """Before `to_edge`, a pass gets a module that holds its own weights, as a quantizer does."""
        return ir == "edge"

    @property
    def next_stage(self) -> Any:
        return to_executorch if self.ir == "edge" else None

    def operator(self, target: Any) -> Any:
        if type(target).__name__ not in _DIALECTS:
            return None
        return vars(target).get("_parent_overload_packet") or target._op

    def in_dialect(self, overload: Any) -> Any:
        from executorch.exir.passes.replace_aten_with_edge_pass import aten_to_edge

        return aten_to_edge(overload)

    def reference(self, target: Any) -> str | None:
        return f"executorch.exir.dialects._ops:ops.{_DIALECTS[type(target).__name__]}.{target.__name__}"

    def kept_whole(self, operators: Collection[str]) -> Collection[str]:
        return overloads_to_keep(operators)
