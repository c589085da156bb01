"""What a pass's code says that it is for, and which of its lines a program could reach."""

import dis
import importlib.util
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from fxlab.judge.firing import Purpose
from fxlab.scripts.spelling import is_installed
from fxlab.subjects.hints import Hints, code_objects

Line = tuple[str, int]

_EDITING_CALLS = frozenset(
    """replace_all_uses_with replace_input_with update_arg update_kwarg insert_arg create_node call_function call_method
    call_module call_operator inserting_before inserting_after prepend node_copy replace_pattern replace_by_example
    replace_pattern_with_filters register_buffer add_submodule add_module""".split()  # noqa: SIM905
)
_NODE_FIELDS = frozenset(("op", "target", "args", "kwargs"))
_RETRACING = frozenset(("make_fx", "symbolic_trace", "export", "run_decompositions", "Transformer", "trace"))
# Every pass uses these, so their power to edit a graph says nothing of it.
_CORE = re.compile(r"torch(\.fx(\.(graph\w*|node|proxy|interpreter|_symbolic_trace|passes\.infra\..*))?|\.export\b.*)?")
_CORE_EXPERIMENTAL = ("torch.fx.experimental.proxy_tensor", "torch.fx.experimental.symbolic_shapes")
_EDITING_SOURCE = re.compile(r"\.(replace_all_uses_with|erase_node|node_copy|create_node|transform)\(")
# These run when a pass is built or shown, not when it is applied.
_OUTSIDE_A_RUN = re.compile(r"__(?!call__)\w+__")


def is_core(module: str) -> bool:
    return bool(_CORE.fullmatch(module)) or module in _CORE_EXPERIMENTAL


@cache
def _edits_graphs(module: str) -> bool:
    if not module.startswith(("torch.", "fxlab.")) or is_core(module):
        return False
    if module.startswith("fxlab.passes._shapes"):  # it writes only metadata
        return False
    with suppress(ImportError, OSError, ValueError, AttributeError):
        origin = importlib.util.find_spec(module).origin  # type: ignore[union-attr]
        return module.startswith("fxlab.passes") or bool(_EDITING_SOURCE.search(Path(origin or "").read_text("utf-8")))
    return False


def _instructions(hints: Hints) -> Iterator[tuple[Line, dis.Instruction]]:
    for fn in hints.functions:
        for code in () if _OUTSIDE_A_RUN.fullmatch(fn.__name__) else code_objects(fn.__code__):
            for step in dis.get_instructions(code):
                if step.positions and step.positions.lineno:
                    yield (code.co_filename, step.positions.lineno), step


def purpose_of(hints: Hints) -> Purpose:
    editing, erasing, writes_meta, read_meta = set(), set(), False, set()
    for line, step in _instructions(hints):
        name = step.argval if step.opname.startswith(("LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL", "LOAD_SUPER")) else ""
        if name in _EDITING_CALLS or (step.opname == "STORE_ATTR" and step.argval in _NODE_FIELDS):
            editing.add(line)
        erasing |= {line} if name == "erase_node" else set()
        read_meta |= {line} if name == "meta" else set()
        writes_meta |= line in read_meta and (step.opname == "STORE_SUBSCR" or name in ("update", "setdefault"))
    delegates, sweeps = any(map(_edits_graphs, hints.libraries)), "eliminate_dead_code" in hints.words
    # Beside a sweep of dead code, erasing a node is a rewrite of its own.
    if editing or delegates or (erasing and sweeps):
        delegates |= any(file not in hints.files for file, _ in editing)
        return Purpose(editing_lines=frozenset() if delegates else frozenset(editing | erasing))
    return Purpose(
        cleans_up=bool(erasing) or not writes_meta,
        annotates=writes_meta and not erasing or not (erasing or sweeps),  # noqa: RUF021
        retraces=bool(hints.words & _RETRACING) and not (erasing or writes_meta),
    )


def lines_of(hints: Hints) -> frozenset[Line]:
    """Those of the pass's own file, and of the user's other files: not those of a framework that it is built on."""
    files = [fn.__code__.co_filename for fn in hints.functions]
    framework = {fn.__code__.co_filename for fn in hints.inherited}
    own = hints.files & {*hints.homes, *(file for file in files if not is_installed(file) and file not in framework)}
    own = hints.files if hints.is_whole else own
    # A function's first line runs when it is defined.
    entries = ("RESUME", "COPY_FREE_VARS", "MAKE_CELL", "RETURN_GENERATOR", "POP_TOP", "RERAISE", "CALL_INTRINSIC_1")
    return frozenset(line for line, step in _instructions(hints) if line[0] in own and step.opname not in entries)
