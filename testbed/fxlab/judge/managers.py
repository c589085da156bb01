"""Running one pass through its host's own pass manager.

Each function takes an ExportedProgram and the pass, and gives the program that the host goes on with. Reproducers
embed them, so they may use only torch and that host.
"""

from types import SimpleNamespace
from typing import Any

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
