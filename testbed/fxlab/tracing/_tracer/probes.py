"""Makes `is`, `type()` and reads of torch's settings visible, by editing the program's code while it is traced.

Python lets no object answer the first two for another, and no torch mode sees the third.
"""

import dis
import functools
import sys
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

import torch

from fxlab.tracing._tracer import bytecode, runtime, usage
from fxlab.tracing._tracer.ordered import OrderWatchingDict
from fxlab.tracing._tracer.recorder import current
from fxlab.tracing._tracer.stand_ins import STAND_INS

_SETTING_NAMES = {id(function): name for name in runtime.SETTINGS if (function := getattr(torch, name, None))}
_LOADS = ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD", "LOAD_DEREF", "LOAD_FAST")
# A call needs a null beside its function, on the side where this Python puts it.
_CALLEE = [
    each.opname.partition("_")[0]
    for each in dis.get_instructions(lambda function: function())
    if each.opname.startswith(("PUSH_NULL", "LOAD_FAST"))
]


class _Probe:
    """`value in probe` calls a function with one instruction, whose form is the same in every Python."""

    def __init__(self, function: Callable[[Any], bool]) -> None:
        self._function = function

    def __contains__(self, value: Any) -> bool:
        return self._function(value)


def _type(*args: Any, **kwargs: Any) -> type:
    if len(args) == 3:
        name, bases, members = args
        return type(name, bases, {"__module__": sys._getframe(1).f_globals.get("__name__"), **members}, **kwargs)
    kind = type(*args, **kwargs)
    return args[0].__class__ if kind in STAND_INS or kind is OrderWatchingDict else kind


def _is(pair: tuple[Any, Any]) -> bool:
    left, right = pair
    if left is right:
        return True
    if type(left) in STAND_INS or type(right) in STAND_INS:
        if left.__class__ is not right.__class__ or isinstance(left, tuple):
            return False
        if left.__class__ is bool:
            return bool(left == right)
        left, right = (each.frozen() if type(each) in STAND_INS else each for each in pair)
        return left is right
    recorder = current.recorder
    return recorder is not None and recorder.are_one_object(left, right)


def _read_setting(name: str) -> bool:
    recorder = current.recorder
    if recorder is not None and recorder.recording:
        with recorder.suspended():
            node = recorder.call(runtime.setting, name)
            recorder.guard(node, runtime.setting(name), f"torch.{name}()", warn=False)
    return False


_IS, _READ_SETTING = _Probe(_is), _Probe(_read_setting)


def _edit(names: dict[str, str], instruction: dis.Instruction, previous: dis.Instruction) -> list[bytecode.Step] | None:
    """`names` maps the code's name for `type` or a setting to its own."""
    if instruction.opname == "IS_OP" and not (previous.opname == "LOAD_CONST" and previous.argval is None):
        return [("BUILD_TUPLE", 2), ("LOAD_CONST", _IS), ("CONTAINS_OP", instruction.arg)]
    name = names.get(instruction.argval) if instruction.opname in _LOADS else None
    if name == "type":
        is_called = instruction.opname == "LOAD_GLOBAL" and (instruction.arg or 0) & 1
        steps: dict[str, bytecode.Step] = {"PUSH": ("PUSH_NULL", 0), "LOAD": ("LOAD_CONST", _type)}
        return [steps[kind] for kind in _CALLEE] if is_called else None
    if name is None:
        return None
    return [("LOAD_CONST", name), ("LOAD_CONST", _READ_SETTING), ("CONTAINS_OP", 0), ("POP_TOP", 0), bytecode.KEEP]


@functools.lru_cache(maxsize=4096)
def _probed(identity: int, code: CodeType, names: tuple[tuple[str, str], ...]) -> CodeType:
    if not names and not any(dis.opmap["IS_OP"] in each.co_code[::2] for each in usage.with_inner_code(code)):
        return code
    return bytecode.edited(code, functools.partial(_edit, dict(names)))


def probed_code(function: FunctionType) -> CodeType:
    """The function's code with probes, which is its own if it needs none or has them already."""
    code, table = function.__code__, function.__globals__
    if bytecode.original(code) is not code:
        return code
    used = usage.all_names(code)
    names = {name: name for name in runtime.SETTINGS if name in used or name in code.co_freevars}
    names |= {name: _SETTING_NAMES[id(table[name])] for name in used if id(table.get(name)) in _SETTING_NAMES}
    if "type" in used and "type" not in table:
        names["type"] = "type"
    return _probed(id(code), code, tuple(sorted(names.items())))
