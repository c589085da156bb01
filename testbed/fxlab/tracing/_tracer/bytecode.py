"""Puts other instructions in the place of some of a function's, and keeps its jumps, handlers and positions right."""

import dis
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any, NamedTuple

Step = tuple[str, Any]  # an opcode's name, and its argument or, for LOAD_CONST, its value
KEEP: Step = ("", None)  # the instruction itself
Editor = Callable[[dis.Instruction, dis.Instruction], list[Step] | None]  # takes it and the one before it

_EXTRA_STACK = 2
_CACHES: Any = dis._inline_cache_entries  # type: ignore[attr-defined]
_LONG_LOCATION, _NO_LOCATION = 14, 15


class _Original(NamedTuple):
    """The last constant of edited code."""

    code: CodeType


def original(code: CodeType) -> CodeType:
    return code.co_consts[-1].code if code.co_consts and type(code.co_consts[-1]) is _Original else code


@dataclass
class _Unit:
    opcode: int
    arg: int
    source: dis.Instruction  # that it is, or stands in for
    start: int = 0
    prefixes: int = 0  # of EXTENDED_ARG

    @property
    def size(self) -> int:
        caches = _CACHES.get(dis.opname[self.opcode], 0) if isinstance(_CACHES, dict) else _CACHES[self.opcode]
        return 2 * (self.prefixes + 1 + caches)


def edited(code: CodeType, edit: Editor) -> CodeType:
    """`code`, and the code nested in it, with the editor's steps. It is the same object if there are none."""
    constants = [edited(each, edit) if isinstance(each, CodeType) else each for each in code.co_consts]
    is_changed = any(new is not old for new, old in zip(constants, code.co_consts))
    units: list[_Unit] = []
    first: dict[int, int] = {}  # an old offset -> the index of the unit that is there now
    for instruction in dis.get_instructions(code):
        first[instruction.offset] = len(units)
        if instruction.opname == "EXTENDED_ARG":
            continue
        steps = edit(instruction, units[-1].source if units else instruction)
        is_changed |= steps is not None
        for name, value in steps or [KEEP]:
            if name == "LOAD_CONST":
                constants.append(value)
                value = len(constants) - 1
            opcode, arg = (dis.opmap[name], value) if name else (instruction.opcode, instruction.arg)
            units.append(_Unit(opcode, arg or 0, instruction))
    if not is_changed:
        return code
    first[len(code.co_code)] = len(units)
    starts = _lay_out(units, first)
    return code.replace(
        co_code=b"".join(map(_encoded, units)),
        co_consts=(*constants, _Original(code)),
        co_stacksize=code.co_stacksize + _EXTRA_STACK,
        co_linetable=bytes(_locations(units, code.co_firstlineno)),
        co_exceptiontable=bytes(_handlers(code, lambda offset: starts[first[offset]])),
    )


def _lay_out(units: list[_Unit], first: dict[int, int]) -> list[int]:
    """Each unit's offset, and the end's. A jump that grows may make others grow, so this repeats."""
    while True:
        starts = [0]
        for unit in units:
            unit.start = starts[-1]
            starts.append(unit.start + unit.size)
        has_grown = False
        for unit in units:
            if unit.opcode in dis.hasjrel:
                unit.arg = abs(starts[first[unit.source.argval]] - unit.start - unit.size) // 2
            if unit.arg >> 8 * (unit.prefixes + 1):
                unit.prefixes += 1
                has_grown = True
        if not has_grown:
            return starts


def _encoded(unit: _Unit) -> bytes:
    *high, low = unit.arg.to_bytes(unit.prefixes + 1)
    prefixes = [byte for part in high for byte in (dis.EXTENDED_ARG, part)]
    return bytes([*prefixes, unit.opcode, low]).ljust(unit.size, b"\0")


def _six_bits(number: int) -> list[int]:
    """The lowest first."""
    return [number >> shift & 63 for shift in range(0, max(number.bit_length(), 1), 6)]


def _continued(parts: list[int]) -> list[int]:
    return [part | 64 for part in parts[:-1]] + parts[-1:]


def _locations(units: list[_Unit], line: int) -> Iterator[int]:
    for unit in units:
        start, end, *columns = unit.source.positions or dis.Positions()
        for done in range(0, unit.size // 2, 8):
            length = min(8, unit.size // 2 - done)
            yield 128 | (_NO_LOCATION if start is None else _LONG_LOCATION) << 3 | length - 1
            if start is not None:
                signed = abs(start - line) << 1 | (start < line)
                for number in (signed, (end or start) - start, *(0 if each is None else each + 1 for each in columns)):
                    yield from _continued(_six_bits(number))
                line = start


def _handlers(code: CodeType, moved: Callable[[int], int]) -> Iterator[int]:
    for entry in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
        start, end, target = (moved(offset) // 2 for offset in (entry.start, entry.end, entry.target))
        numbers = start, end - start, target, entry.depth << 1 | entry.lasti
        head, *rest = (byte for number in numbers for byte in _continued(_six_bits(number)[::-1]))
        yield from (head | 128, *rest)
