"""Running one pass through its host's own pass manager.

Each function takes an ExportedProgram and the pass, and gives the program that the host goes on with. Reproducers
embed them, so they may use only torch and that host.
"""

from types import SimpleNamespace
from typing import Any

import torch
from torch.fx.passes.infra.pass_base import PassResult

from fxlab.judge.outcomes import adopt, says_modified


def through_executorch(program: Any, run: Any) -> Any:
    from executorch.exir.pass_manager import ExportedProgramPassManager

    def one_pass(gm: Any) -> Any:
        result = run(gm)
        return PassResult(adopt(gm, result), says_modified(result) is not False)

    try:
        return ExportedProgramPassManager([one_pass])(program).exported_program
    except Exception as error:
        # The manager wraps whatever a pass raises in a bare Exception.
        raise (error.__cause__ if type(error) is Exception and error.__cause__ else error) from None


def in_place_and_unverified(program: Any, run: Any) -> Any:
    """For a backend that verifies a program only when its last pass has run."""
    from executorch.exir.program._program import _get_updated_graph_signature

    program = adopt(program, run(program.graph_module))
    program._graph_signature = _get_updated_graph_signature(program.graph_signature, program.graph_module)
    return program


def through_a_delegate(program: Any, run: Any) -> Any:
    """A device may have no int64, and no tensor of rank 0. Its runtime gives the outputs their old types back.

    Before quantization, `program` is a module that holds its own weights.
    """
    declared = torch.fx.map_arg(program.graph.output_node().args[0], lambda node: node.meta.get("val"))
    program = adopt(program, run(getattr(program, "graph_module", program)))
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
    return program if isinstance(program, torch.nn.Module) else in_place_and_unverified(program, lambda gm: None)


def arm_context(program: Any = None) -> Any:
    """Arm's passes, and its own operators, ask which version of TOSA they are for."""
    from executorch.backends.arm.tosa.specification import TosaLoweringContext, TosaSpecification

    mode = program and torch._guards.detect_fake_mode([node.meta.get("val") for node in program.graph.nodes])
    return TosaLoweringContext(TosaSpecification.create_from_string("TOSA-1.0+FP+INT"), mode and mode.shape_env)


def through_arm(program: Any, run: Any) -> Any:
    with arm_context(program):
        return through_a_delegate(program, run)


def through_cadence(program: Any, run: Any) -> Any:
    from executorch.backends.cadence.aot import ref_implementations  # noqa: F401 (it gives Cadence's operators kernels)

    return in_place_and_unverified(program, run)


def through_tico(program: Any, run: Any) -> Any:
    """TICO repeats a pass until it reports no change, and fills in missing metadata before each repeat."""
    from tico.passes.fill_meta_val import FillMetaVal
    from tico.utils.passes import PassManager

    def one_pass(given: Any) -> Any:
        if modified := bool(says_modified(run(given))):
            FillMetaVal().call(given)
        return SimpleNamespace(modified=modified)

    PassManager([SimpleNamespace(call=one_pass)]).run(program)
    return program


def through_export(program: Any, run: Any) -> Any:
    def one_pass(gm: Any) -> Any:
        result = run(gm)
        return PassResult(adopt(gm, result), says_modified(result) is not False)

    return program._transform_do_not_use(one_pass)
