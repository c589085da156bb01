"""A program's records as JSON data, and back. Steps carry their own code, so they outlive changes to the rules."""

from dataclasses import fields
from typing import Any

from fxgen.program import sizes
from fxgen.program.choices import Choices, parse_choice
from fxgen.program.parsing import parse
from fxgen.program.records import Effects, ProgramData, Step, Type

FORMAT_VERSION = 5  # format 2 had no `finite`, format 3 no `declared`, Min, Max or Mod, and format 4 no `traits`

# Format 1 stored no effects. These are those of the operators that it could hold, so this table never grows.
_FORMAT_1_EFFECTS = {
    name: effects
    for names, effects in [
        ("rand randn randint randperm bernoulli dropout Dropout uniform_ normal_", Effects(draws=True)),
        ("rand_like randn_like", Effects(draws=True, lender=0)),
        ("item nonzero masked_select cond one_hot", Effects(data_dependent=True)),
        ("size numel new_zeros new_ones zeros_like ones_like full_like", Effects(lender=0)),
        ("view_as reshape_as expand_as type_as", Effects(lender=1)),
    ]
    for name in names.split()
}


def _from_format_1(data: dict[str, Any]) -> dict[str, Any]:
    steps = [step | {"effects": _FORMAT_1_EFFECTS.get(step["op"], Effects())._asdict()} for step in data["steps"]]
    return data | {"steps": steps}


def _encode_type(kind: Type) -> dict[str, Any]:
    if kind.shape is None:
        return {"dtype": kind.dtype, "expr": sizes.dump(kind.expr)}
    return {"dtype": kind.dtype, "shape": [sizes.dump(size) for size in kind.shape]}


def _decode_type(data: dict[str, Any]) -> Type:
    if "expr" in data:
        return Type(None, data["dtype"], sizes.parse(data["expr"]))
    return Type(tuple(map(sizes.parse, data["shape"])), data["dtype"])


def _fields(record: Any, *left_out: str) -> dict[str, Any]:
    names = [field.name for field in fields(record) if field.init and field.name not in left_out]
    return {name: getattr(record, name) for name in names}


def _encode_step(step: Step) -> dict[str, Any]:
    results = [[value, _encode_type(kind)] for value, kind in step.results]
    spelled = {"code": step.code, "choices": step.choices.spelled(), "effects": step.effects._asdict()}
    return _fields(step, "operation") | {"results": results} | spelled


def _decode_step(data: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in data.items() if name != "code"} | {
        "operation": parse(data["code"]),
        "results": [(value, _decode_type(kind)) for value, kind in data["results"]],
        "choices": Choices({name: parse_choice(text) for name, text in data["choices"]}),
    }


def encode(program: ProgramData) -> dict[str, Any]:
    leaves = [_fields(leaf) | {"type": _encode_type(leaf.type)} for leaf in program.leaves]
    steps = [_encode_step(step) for step in program.steps]
    return {"format_version": FORMAT_VERSION} | _fields(program) | {"leaves": leaves, "steps": steps}


def decode(data: dict[str, Any]) -> dict[str, Any]:
    """The fields of the program that `encode` gave this for, in this release or an earlier one."""
    if data["format_version"] > FORMAT_VERSION:
        raise ValueError(f"it has format version {data['format_version']}; upgrade fxlab to read it")
    if data["format_version"] == 1:
        data = _from_format_1(data)
    leaves = [leaf | {"type": _decode_type(leaf["type"])} for leaf in data["leaves"]]
    fields = {name: value for name, value in data.items() if name != "format_version"}
    return fields | {"leaves": leaves, "steps": list(map(_decode_step, data["steps"]))}
