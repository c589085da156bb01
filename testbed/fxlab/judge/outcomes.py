"""What a pass gives back, in each of its forms. Reproducers embed these functions, so they may use only torch."""

from typing import Any

import torch


def product_of(result: Any) -> Any:
    """The graph, program or callable in a pass's result. None if it worked in place."""
    if hasattr(result, "modified") and not callable(result):
        return getattr(result, "exported_program", getattr(result, "graph_module", None))
    if isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], int):
        return result[0]
    return None if isinstance(result, int) else result


def says_modified(result: Any) -> bool | None:
    """None if the pass doesn't say. A count of rewrites says so too."""
    claim = result[1] if isinstance(result, tuple) and len(result) == 2 else getattr(result, "modified", result)
    return bool(claim) if isinstance(claim, int) else None


def adopt(target: Any, result: Any) -> Any:
    """What to go on with, given what a pass returned for a GraphModule or an ExportedProgram."""
    result = product_of(result)
    gm = target.graph_module if isinstance(target, torch.export.ExportedProgram) else target
    if isinstance(result, torch.fx.Graph):
        gm.graph = result
    elif gm is not target and isinstance(result, torch.fx.GraphModule):
        target._graph_module = result
    # What AOTAutograd gives is no boxed function, but has copied the mark from the one that it wraps.
    elif getattr(result, "_boxed_call", False) and "named_parameters" not in vars(result):
        return lambda *inputs: result(list(inputs))
    elif result is not None:
        return result
    return target


def recompiled(target: Any) -> Any:
    """Pass managers recompile after a pass, so a pass needn't."""
    holder = target.graph_module if isinstance(target, torch.export.ExportedProgram) else target
    for module in holder.modules() if isinstance(holder, torch.nn.Module) else ():
        if hasattr(module, "graph") and hasattr(module, "recompile"):  # it may be of a vendored copy of FX
            module.recompile()  # type: ignore[operator]
    return target


def graph_module(target: Any) -> torch.fx.GraphModule | None:
    """The graph in what a pass gave, if there is one to be seen. A backend may give a module's `forward`."""
    if isinstance(target, torch.export.ExportedProgram):
        return target.graph_module
    target = getattr(target, "__self__", target)
    return target if isinstance(target, torch.fx.GraphModule) else None
