"""One call on real tensors, written as a template that a program can hold."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import torch

from fxgen.calls.observing import Operand, evaluated
from fxgen.calls.vetting import Unfit, vet
from fxgen.ops.spelling import formula, function, indexed, method
from fxgen.program import dtypes as dt
from fxgen.program.expressions import DEVICE, Operation, Ref, Spelling, source
from fxgen.program.parsing import parse

_MOST_SPELLED_OUT = 64  # elements of a tensor of indices or lengths, which is written into the source
_LITERALS = (int, float, bool, str, type(None), slice, type(...), torch.dtype, torch.memory_format)
_OVERWRITES = re.compile(r"scatter$|scatter\.src|put|index_copy|unpool")
_LEFT_OUT = ("requires_grad", "layout", "pin_memory", "device")
# What floating operands may hold, from the least restricted. The last two are made so by the program.
_DOMAINS = ("normal", "nonzero", "positive", "unit", "definite")


class _Template:
    def __init__(self, name: str, dtype: torch.dtype, domain: str) -> None:
        self.name, self.dtype, self.domain = name, dtype, domain
        self.operands: list[Operand] = []
        self.originals: list[torch.Tensor] = []
        self.exact = domain != "normal"  # whether it is valid only at these sizes

    def tensor(self, x: torch.Tensor) -> Any:
        dtype = str(x.dtype).removeprefix("torch.")
        if dtype not in dt.ALL or x.layout != torch.strided:
            raise Unfit("programs have no such tensor")
        if dtype in dt.INTS and x.dtype != self.dtype:
            if not 0 < x.numel() <= _MOST_SPELLED_OUT:
                raise Unfit("it has too many indices")
            if _OVERWRITES.search(self.name) and x.unique().numel() < x.numel():
                raise Unfit("which of two writes to one place wins is unspecified")
            self.exact = True
            return function("torch.tensor", x.tolist(), dtype=x.dtype, device=DEVICE)
        fill = "normal" if dtype in dt.DISCRETE else self.domain if self.domain in _DOMAINS[:3] else "nonzero"
        self.operands.append(Operand(tuple(x.shape), dtype, fill))
        self.originals.append(x.detach().clone())
        value = Ref(len(self.operands) - 1)
        if self.domain == "unit" and dtype in dt.FLOATS:
            return method("sigmoid", value)
        if self.domain == "definite" and x.dim() > 1 and x.shape[-1] == x.shape[-2]:
            return formula("{0} @ {0}.mT + torch.eye({1}$device)", value, x.shape[-1])
        return value

    def argument(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return self.tensor(value)
        if isinstance(value, tuple | list):
            return (list if isinstance(value, list) else tuple)(map(self.argument, value))
        if type(value) not in _LITERALS:
            raise Unfit(f"a program can't spell a {type(value).__name__}")
        return value


def _compiled(operation: Operation) -> Any:
    return partial(evaluated, compile("_result = " + source(operation, "_{}".format, device=""), "<call>", "exec"), ())


def _usable(operation: Operation, result: Any) -> Operation:
    """The call, with whatever turns its result into tensors that a program can have."""
    if "empty" in operation.target:
        return function("torch.ones_like", operation)
    if isinstance(result, tuple | list) and not all(torch.is_tensor(x) and not x.is_complex() for x in result):
        return _usable(indexed(operation, 0), result[0])
    if isinstance(result, torch.Tensor) and result.is_complex():
        return function("torch.view_as_real", method("resolve_conj", operation))
    return operation


def _domains(name: str, result: Any) -> Iterator[str]:
    """Positions among equal elements are unspecified, and a singular matrix has no one decomposition."""
    results = result if isinstance(result, tuple | list) else [result]
    ranks = isinstance(result, tuple) or "sort" in name
    delicate = name.startswith("linalg") or any(ranks and getattr(x, "dtype", None) == torch.int64 for x in results)
    yield from _DOMAINS[delicate:]


def transcribed(
    name: str, spelling: Spelling, target: str, args: Sequence[Any], kwargs: Mapping[str, Any], dtype: torch.dtype
) -> dict[str, Any]:
    """A record of the call for the catalogue. Tensors of `dtype` are data. Raises if no form of the call is fit."""

    def written(domain: str) -> tuple[Operation, _Template]:
        template = _Template(name, dtype, domain)
        spelled = template.argument(tuple(args))
        named = [(key, template.argument(value)) for key, value in kwargs.items() if key not in _LEFT_OUT]
        named += [("device", DEVICE)] * (not template.operands and spelling is Spelling.FUNCTION)
        return parse(Operation(spelling, target, spelled, tuple(named)).code), template

    if "resize" in name:
        raise Unfit("it changes an operand's shape")
    operation, template = written("normal")
    result = _compiled(operation)(template.originals)
    for domain in _domains(name, result):
        operation, template = written(domain)
        operation = _usable(operation, result)
        try:
            conduct = vet(_compiled(operation), template.operands)
        except Unfit:
            raise
        except Exception:
            continue
        if not conduct.traceable:
            raise Unfit("it can't be captured")
        return {"code": operation.code, "operands": template.operands, "conduct": conduct, "exact": template.exact}
    raise Unfit("it needs values that a program can't promise")
