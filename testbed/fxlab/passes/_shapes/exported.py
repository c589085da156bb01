"""Calling the graph of an `ExportedProgram`, whose weights are placeholders and whose writes may be outputs."""

from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree


def program_inputs(program: ExportedProgram, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """A value for each placeholder. With no arguments, the program's example is used."""
    if not args and not kwargs and program.example_inputs is not None:
        args, kwargs = program.example_inputs
    try:
        flat, _ = program._get_flat_args_with_check(tuple(args), kwargs)
    except (ValueError, AssertionError, KeyError) as error:
        raise TypeError(f"the arguments don't fit the program's inputs: {error}") from error
    program._check_input_constraints(pytree.tree_flatten_with_path(flat)[0])
    given, weights = iter(flat), {**program.constants, **program.state_dict}

    def value(spec: Any) -> Any:
        if spec.kind is InputKind.USER_INPUT:
            return next(given)
        return torch.empty(0) if spec.kind is InputKind.TOKEN else weights[spec.target]

    return [value(spec) for spec in program.graph_signature.input_specs]


def program_output(program: ExportedProgram, outputs: Any) -> Any:
    kinds = (OutputKind.USER_OUTPUT, OutputKind.LOSS_OUTPUT)
    returned = [value for value, spec in zip(outputs, program.graph_signature.output_specs) if spec.kind in kinds]
    return pytree.tree_unflatten(returned, program.call_spec.out_spec)
