"""Finds the line that the traced program is running, and reads what its bytecode does next."""

import dis
import linecache
import logging
import os
import sys
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property, lru_cache
from types import CodeType, FrameType
from typing import NamedTuple

import torch

_TRACER = os.path.dirname(__file__) + os.sep
_TORCH = os.path.dirname(torch.__file__) + os.sep
_PLUMBING = (_TRACER, _TORCH + "overrides.py", _TORCH + "_tensor.py", _TORCH + "_ops.py", _TORCH + "__init__.py")
_MODULE_CALLS = torch.nn.modules.module.__file__
_LOGGING = os.path.dirname(logging.__file__)
_LIBRARY = (_TORCH, os.path.join(os.path.dirname(os.__file__), "contextlib.py"))

_PART_OF_A_TEST = {"COMPARE_OP", "CONTAINS_OP", "TO_BOOL", "UNARY_NOT", "EXTENDED_ARG"}
_STORES = ("STORE_FAST", "STORE_DEREF", "STORE_NAME", "STORE_GLOBAL")
_REPORTING = {"print", "pprint", "write", "log", "debug", "info", "warn", "warning", "error", "exception", "critical"}
_LONGEST_ERROR_PATH = 400  # instructions; an `assert` that pytest rewrote takes about 200


class Line(NamedTuple):
    file: str
    number: int
    stack_trace: str

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


class _Code:
    """One function's lines and instructions. `frame.f_lineno` would scan the whole line table on each read."""

    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.is_plumbing = code.co_filename.startswith(_PLUMBING)
        self.is_users = not self.is_plumbing and not code.co_filename.startswith(_LIBRARY)
        self.is_shown = not self.is_plumbing and code.co_filename != _MODULE_CALLS
        self._lines: dict[int, Line] = {}
        self._variables: dict[int, tuple[str, ...] | None] = {}
        self._checks: dict[int, bool] = {}

    @cached_property
    def _line_table(self) -> tuple[list[int], list[int]]:
        spans = list(self.code.co_lines())
        return [start for start, _, _ in spans], [line or self.code.co_firstlineno for _, _, line in spans]

    def line(self, offset: int) -> Line:
        starts, numbers = self._line_table
        number = numbers[bisect_right(starts, offset) - 1]
        if number not in self._lines:
            file = self.code.co_filename
            text = linecache.getline(file, number).strip()
            self._lines[number] = Line(
                file, number, f'  File "{file}", line {number}, in {self.code.co_name}\n    {text}\n'
            )
        return self._lines[number]

    @cached_property
    def _instructions(self) -> list[dis.Instruction]:
        return list(dis.get_instructions(self.code))

    @cached_property
    def _handlers(self) -> list:
        return dis.Bytecode(self.code).exception_entries  # type: ignore[attr-defined]

    def _index(self, offset: int) -> int:
        return bisect_right(self._instructions, offset, key=lambda instruction: instruction.offset) - 1

    def unpacks(self, offset: int, ahead: int) -> bool:
        index = self._index(offset) + ahead
        return self._instructions[index].opname == "UNPACK_SEQUENCE" and not self._is_caught(index)

    def variables(self, offset: int) -> tuple[str, ...] | None:
        """Those that the running instruction's result is stored in or unpacked into. None if it is returned."""
        if offset not in self._variables:
            index = self._index(offset) + 1
            following = (each for each in self._instructions[index:] if each.opname != "EXTENDED_ARG")
            if self._instructions[index - 1].opname == "PRECALL":  # it has made the call itself
                next(following)
            names = _stored_in(following)
            self._variables[offset] = names if self.is_users or names is None else ()
        return self._variables[offset]

    def only_reports(self, offset: int) -> bool:
        """Whether the running instruction is part of a `raise`, or of a call that prints or logs."""
        index = self._index(offset)
        if self.code.co_filename.startswith(_LOGGING) or self._always_raises(index):
            return True
        start, end = _span(self._instructions[index])
        calls = [_span(each) for each in self._instructions[index:] if each.opname.startswith("CALL")]
        heads = {first for first, last in calls if first <= start and end <= last}
        return any(each.argval in _REPORTING for each in self._instructions[:index] if _is_load(each, heads))

    def reads(self, attribute: str) -> bool:
        """Whether the code reads the attribute anywhere but on the lines that assign it."""
        if attribute not in self.code.co_names:
            return False
        lines: dict[str, set[Line]] = {"LOAD_ATTR": set(), "STORE_ATTR": set()}
        for instruction in self._instructions:
            if instruction.opname in lines and instruction.argval == attribute:
                lines[instruction.opname].add(self.line(instruction.offset))
        return bool(lines["LOAD_ATTR"] - lines["STORE_ATTR"])

    def raises_on_one_side(self, offset: int) -> bool:
        if offset not in self._checks:
            self._checks[offset] = self._is_check(offset)
        return self._checks[offset]

    def _is_check(self, offset: int) -> bool:
        index = self._index(offset)
        while self._instructions[index].opname in _PART_OF_A_TEST:
            index += 1
        jump = self._instructions[index]
        if not jump.opname.startswith("POP_JUMP"):
            return False
        return self._always_raises(index + 1) or self._always_raises(self._index(jump.argval))

    def _always_raises(self, start: int) -> bool:
        pending, seen = [start], set()
        while pending:
            index = pending.pop()
            if index in seen:
                continue
            seen.add(index)
            instruction = self._instructions[index]
            name = instruction.opname
            if name.startswith(("RETURN", "YIELD")) or "BACKWARD" in name or len(seen) > _LONGEST_ERROR_PATH:
                return False
            if name in ("RAISE_VARARGS", "RERAISE"):
                if self._is_caught(index):
                    return False
                continue
            if instruction.opcode in dis.hasjrel:
                pending.append(self._index(instruction.argval))
            if name != "JUMP_FORWARD":
                pending.append(index + 1)
        return True

    def _is_caught(self, index: int) -> bool:
        offset = self._instructions[index].offset
        for entry in self._handlers:
            if entry.start <= offset < entry.end:
                return self._instructions[self._index(entry.target) + 1].opname != "WITH_EXCEPT_START"
        return False


def _stored_in(following: Iterator[dis.Instruction]) -> tuple[str, ...] | None:
    head = next(following, None)
    if head is None or head.opname == "RETURN_VALUE":
        return None
    is_unpacked = head.opname == "UNPACK_SEQUENCE"
    names: list[str] = []
    for each in following if is_unpacked else [head]:
        if not each.opname.startswith(_STORES):
            break
        names += [each.argval] if isinstance(each.argval, str) else each.argval[: each.opname.count("STORE")]
    # An empty name comes first if the result is unpacked.
    return ("", *names[: head.argval]) if is_unpacked else tuple(names[:1])


def _span(instruction: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    line, last_line, column, last_column = (each or 0 for each in instruction.positions or dis.Positions())
    return (line, column), (last_line, last_column)


def _is_load(instruction: dis.Instruction, starts: set[tuple[int, int]]) -> bool:
    return instruction.opname.startswith("LOAD") and type(instruction.argval) is str and _span(instruction)[0] in starts


@lru_cache(maxsize=512)
def _read(identity: int, code: CodeType) -> _Code:
    return _Code(code)  # equal code objects may come from different files, hence the identity


class Locator:
    """Answers questions about the frames that lie above the call to `trace`."""

    def __init__(self, caller: FrameType) -> None:
        self._caller = caller
        self.calling: FrameType | None = None  # the frame whose torch call is being recorded, to search from
        self.outer: tuple[FrameType | None, str] = None, ""  # the frame of the running module call, and its stack
        self._codes: dict[int, _Code] = {}  # by id: a code object's hash reads all of it

    def close(self) -> None:
        del self._caller

    def _code(self, frame: FrameType) -> _Code:
        code = self._codes.get(id(frame.f_code))
        if code is None:
            code = self._codes[id(frame.f_code)] = _read(id(frame.f_code), frame.f_code)
        return code

    def _innermost(self) -> FrameType:
        frame, caller, codes = self.calling or sys._getframe(2), self._caller, self._codes
        while frame is not caller and (codes.get(id(frame.f_code)) or self._code(frame)).is_plumbing:
            if (outer := frame.f_back) is None:
                break
            frame = outer
        return frame

    def line(self) -> Line:
        """The innermost line of the user's code, or of torch's where the user's has no part."""
        frame = innermost = self._innermost()
        while frame is not self._caller and frame.f_back:
            code = self._code(frame)
            if code.is_users:
                return code.line(frame.f_lasti)
            frame = frame.f_back
        return self._code(innermost).line(innermost.f_lasti)

    def stack(self, start: FrameType | None = None) -> str:
        """The calls that led here, outermost first, in the form of a traceback."""
        frame: FrameType | None = start or self.calling or sys._getframe(1)
        (base, outer), caller, codes, text = self.outer, self._caller, self._codes, ""
        while frame is not None and frame is not caller:
            if frame is base:
                return outer + text
            code = codes.get(id(frame.f_code)) or self._code(frame)
            if code.is_shown:
                text = code.line(frame.f_lasti).stack_trace + text
            frame = frame.f_back
        return text

    def variables(self) -> tuple[str, ...]:
        """The program's name for the running call's result, or an empty name and then those of its parts."""
        frame: FrameType | None = self.calling or sys._getframe(1)
        while frame is not None and frame is not self._caller:
            code = self._codes.get(id(frame.f_code)) or self._code(frame)
            if code.is_shown and (names := code.variables(frame.f_lasti)) is not None:
                return names
            frame = frame.f_back
        return ()

    def only_reports(self) -> bool:
        """Whether the text being made is for an error, the screen or a log."""
        frame: FrameType | None = self._innermost()
        while frame is not None and frame is not self._caller:
            code = self._code(frame)
            if code.is_shown and code.only_reports(frame.f_lasti):
                return True
            frame = frame.f_back
        return False

    def all_codes(self) -> set[CodeType]:
        """The functions seen running, torch's included."""
        return {code.code for code in self._codes.values() if code.is_shown and code.code is not self._caller.f_code}

    def program_codes(self) -> set[CodeType]:
        """The functions seen running, other than torch's and the tracer's."""
        return {code.code for code in self._codes.values() if code.is_users and code.code is not self._caller.f_code}

    def program_reads(self, attribute: str) -> bool:
        return any(code.reads(attribute) for code in self._codes.values() if code.code is not self._caller.f_code)

    def names_any(self, *names: str) -> bool:
        """Whether the running function mentions one of these attributes or globals."""
        return not set(names).isdisjoint(self._innermost().f_code.co_names)

    def in_check(self) -> bool:
        """Whether the running test is an `assert` or an `if ...: raise`, so that its other outcome is an error."""
        frame = self._innermost()
        return self._code(frame).raises_on_one_side(frame.f_lasti)

    def in_unpacking(self, *, ahead: int = 0) -> bool:
        """Whether the instruction is `a, b = ...`, so that another length is an error."""
        frame = self._innermost()
        return self._code(frame).unpacks(frame.f_lasti, ahead)
