"""Reads from bytecode whether a program looks at a variable or an attribute, or only writes to it."""

import dis
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import NamedTuple

from fxlab.tracing._tracer import bytecode

_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL", "LOAD_DEREF", "LOAD_NAME")
_STORES = ("STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF")
_TESTS = ("POP_JUMP", "JUMP_IF", "IS_OP", "TO_BOOL", "UNARY_NOT")
_ADDING_METHODS = ("append", "extend", "add", "update")


class Usage(NamedTuple):
    reads: int = 0  # loads, but for those of `name += ...`, `name.append(...)` and `name[key] = ...`
    early_reads: int = 0  # those that may see a None: tested ones, and those ahead of the function's first assignment
    writes: int = 0
    updates: int = 0  # writes on a line that also reads the name

    @property
    def only_writes(self) -> bool:
        return self.writes > 0 and not self.reads


def with_inner_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_inner_code(constant)


@lru_cache(maxsize=2048)
def global_names(code: CodeType) -> frozenset[str]:
    instructions = (each for inner in with_inner_code(bytecode.original(code)) for each in _instructions(inner))
    return frozenset(each.argval for each in instructions if each.opname in ("LOAD_GLOBAL", "STORE_GLOBAL"))


@lru_cache(maxsize=2048)
def all_names(code: CodeType) -> frozenset[str]:
    return frozenset(name for inner in with_inner_code(code) for name in inner.co_names)


@lru_cache(maxsize=2048)
def spellings(code: CodeType) -> frozenset[str]:
    """Every name by which the code can read something, strings for `getattr` included."""
    inner = list(with_inner_code(code))
    strings = (each for part in inner for each in part.co_consts if type(each) is str and each.isidentifier())
    return all_names(code).union(strings, *(part.co_freevars for part in inner))


@lru_cache(maxsize=2048)
def stored_names(code: CodeType) -> frozenset[str]:
    return frozenset(each.argval for each in _instructions(code) if each.opname in _STORES)


def is_method(function: FunctionType) -> bool:
    scope = function.__qualname__.rpartition(".")[0]
    return bool(scope) and not scope.endswith("<locals>")


@lru_cache(maxsize=512)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


def usage(name: str, codes: Iterable[CodeType]) -> Usage:
    """Counts by name alone, so another variable of the same name can only make a state seem more used."""
    originals = map(bytecode.original, codes)
    inner = {each for code in originals for each in with_inner_code(code) if each.co_name != "__init__"}
    counts = [_usage_in(name, code) for code in inner if _mentions(code, name)]
    return Usage(*map(sum, zip(*counts)))


def _mentions(code: CodeType, name: str) -> bool:
    return name in (*code.co_names, *code.co_freevars, *code.co_cellvars) or name in code.co_consts


def _usage_in(name: str, code: CodeType) -> Usage:
    instructions = _instructions(code)
    named = [(index, each) for index, each in enumerate(instructions) if isinstance(each.argval, str)]
    named = [(index, each) for index, each in named if each.argval == name]
    stores = [each for _, each in named if each.opname in _STORES]
    writes, reads, early_reads = list(stores), [], 0
    for index, each in named:
        if each.opname == "LOAD_CONST":  # for getattr or hasattr
            reads.append(each)
            early_reads += 1
        elif each.opname not in _LOADS:
            continue
        elif any(store.positions == each.positions for store in stores):
            writes.append(each)  # `name += ...` counts twice, and so never passes for a cache that is filled once
        elif _is_added_to(each, instructions[index + 1 :]):
            writes.append(each)
        else:
            reads.append(each)
            early_reads += _may_be_tested(instructions, index) or bool(stores and each.offset < stores[0].offset)
    updates = {_start(each)[0] for each in writes} & {_start(each)[0] for each in reads}
    return Usage(len(reads), early_reads, len(writes), len(updates))


def _may_be_tested(instructions: list[dis.Instruction], index: int) -> bool:
    """Whether the value is tested at once, is returned, or is put aside by a function that tests something for None."""
    following = [each.opname for each in instructions[index + 1 : index + 3]]
    if following[0].startswith("STORE_FAST"):
        return any("NONE" in each.opname or each.opname == "IS_OP" for each in instructions[index:])
    return following[0] == "RETURN_VALUE" or any(name.startswith(_TESTS) for name in following)


def _start(instruction: dis.Instruction) -> tuple[int | None, int | None]:
    positions = instruction.positions or dis.Positions()
    return positions.lineno, positions.col_offset


def _is_added_to(load: dis.Instruction, later: list[dis.Instruction]) -> bool:
    """The expressions that a load is the head of start where it does, whatever this Python's opcodes for them."""
    if _start(load)[1] is None:
        return False
    for instruction in later:
        if _start(instruction) != _start(load):
            continue
        if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            return instruction.argval in _ADDING_METHODS
        if instruction.opname == "STORE_SUBSCR":
            return True
    return False
