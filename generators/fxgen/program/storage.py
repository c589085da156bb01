"""Programs as JSON data. A stored program carries its own code, so it outlives changes to the operator table."""

from dataclasses import fields
from typing import Any

from fxgen.program import sizes
from fxgen.program.records import Leaf, Program, Step, Type

FORMAT_VERSION = 1


def _dump_type(kind: Type) -> dict[str, Any]:
    if kind.shape is None:
        return {"dtype": kind.dtype, "expr": sizes.dump(kind.expr)}
    return {"dtype": kind.dtype, "shape": [sizes.dump(size) for size in kind.shape]}


def _load_type(data: dict[str, Any]) -> Type:
    if "expr" in data:
        return Type(None, data["dtype"], sizes.parse(data["expr"]))
    return Type(tuple(map(sizes.parse, data["shape"])), data["dtype"])


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record) if field.init}


def _frozen(data: Any) -> Any:
    return tuple(map(_frozen, data)) if isinstance(data, list | tuple) else data


def _record(kind: Any, data: dict[str, Any], **converted: Any) -> Any:
    return kind(**{name: _frozen(value) for name, value in data.items() if name != "format_version"} | converted)


def dump(program: Program) -> dict[str, Any]:
    leaves = [_fields(leaf) | {"type": _dump_type(leaf.type)} for leaf in program.leaves]
    steps = [_fields(step) | {"results": [[k, _dump_type(v)] for k, v in step.results]} for step in program.steps]
    return {"format_version": FORMAT_VERSION} | _fields(program) | {"leaves": leaves, "steps": steps}


def load(data: dict[str, Any]) -> Program:
    """Raises ValueError for a damaged program, or one from a newer release."""
    try:
        if data["format_version"] > FORMAT_VERSION:
            raise ValueError(f"it has format version {data['format_version']}; upgrade fxlab to read it")
        leaves = tuple(_record(Leaf, leaf, type=_load_type(leaf["type"])) for leaf in data["leaves"])
        steps = tuple(
            _record(Step, step, results=tuple((k, _load_type(v)) for k, v in step["results"])) for step in data["steps"]
        )
        program = _record(Program, data, leaves=leaves, steps=steps)
        program.source()
    except (KeyError, TypeError, AttributeError, IndexError, ValueError) as error:
        cause = error if isinstance(error, ValueError) else f"it is damaged ({error!r})"
        raise ValueError(f"can't read the stored program: {cause}") from error
    return program
