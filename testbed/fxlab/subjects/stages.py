"""Whether one of ExecuTorch's passes runs before `to_edge` or after it, which decides its IR."""

import inspect
import re
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

_PROSE = re.compile(r'""".*?"""|#[^\n]*', re.DOTALL)
_ON_EDGE = ("edge",)


class Listed(NamedTuple):
    """The names of the passes that a backend's own manager runs."""

    before_edge: Collection[str] = ()
    on_edge: Collection[str] = ()


def listed_by_arm() -> Listed:
    from executorch.backends.arm._passes import ArmPassManager

    pipelines = ArmPassManager.transform_for_annotation_pipeline, ArmPassManager._tosa_pipeline
    return Listed(*(pipeline.__code__.co_names for pipeline in pipelines))


def listed_by_qualcomm() -> Listed:
    from executorch.backends.qualcomm._passes.qnn_pass_manager import QnnPassManager as Manager

    before = [*Manager.get_annotation_passes(), *Manager.get_export_passes(convert_linear_to_conv2d=True)]
    after = [*Manager.get_capture_program_passes(), *Manager.get_preprocess_passes(use_mha2sha=True)]
    return Listed(*({cls.__name__ for cls in passes} for passes in (before, after)))


def owners_of(given: Any) -> Iterator[Any]:
    """The function or the classes that a pass is made of. A pass manager is made of its passes too."""
    given = inspect.unwrap(given.func if isinstance(given, partial) else getattr(given, "__self__", given))
    if inspect.isfunction(given):
        yield given
        return
    yield from (given if isinstance(given, type) else type(given)).__mro__
    held = getattr(given, "passes", ())
    for inner in held if isinstance(held, list | tuple) else ():
        yield from owners_of(inner)


def _names_mostly_aten(given: Any) -> bool | None:
    """As against the edge dialect's operators. If its class names neither, its module may. None if that doesn't."""
    owners = list(takewhile(lambda owner: owner.__module__ != "executorch.exir.pass_base", owners_of(given)))
    for holder in (*owners[:1], *dict.fromkeys(sys.modules.get(owner.__module__) for owner in owners)):
        with suppress(OSError, TypeError):
            source = inspect.getsource(holder)  # type: ignore[arg-type]
            edge = set(re.findall(r"ops\.edge\.\w+\.(\w+)|EdgeOpOverload", source))
            aten = set(re.findall(r"(?:torch\.ops\.|[\s(\[{])aten\.(\w+)\.\w", re.sub(_PROSE, "", source)))
            if edge or aten:
                return len(aten - edge) > len(edge)
    return None


def _runs_before_edge(given: Any, listed_by: Callable[[], Listed] = Listed) -> bool:
    listed = Listed()
    with suppress(ImportError, AttributeError, TypeError):  # another release may keep its lists elsewhere
        listed = listed_by()
    owner = next(owners_of(given))
    # The lists have the names of the backend's own passes, which say nothing of a namesake elsewhere.
    before, after = (owner.__module__.startswith("executorch.") and owner.__name__ in names for names in listed)
    if before != after:
        return before
    # One that runs at both stages and names no operator goes by their names, and more are whole before `to_edge`.
    return before if (by_code := _names_mostly_aten(given)) is None else by_code


def edge_or(*earlier: str, listed_by: Callable[[], Listed] = Listed) -> Callable[[Any], tuple[str, ...]]:
    return lambda given: earlier if _runs_before_edge(given, listed_by) else _ON_EDGE


def irs_in_exir(given: Any) -> tuple[str, ...]:
    """What `to_edge` runs itself would find nothing left to do on `edge`."""
    from executorch.exir.passes import base_pre_op_replace_passes

    makes_edge = next(owners_of(given)) in [next(owners_of(own)) for own in base_pre_op_replace_passes]
    return ("export", "core") if makes_edge or _runs_before_edge(given) else _ON_EDGE
