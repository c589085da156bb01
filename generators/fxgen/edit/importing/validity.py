"""Calls that break an operator's own terms, although its kernel runs them. No pass answers for those."""

from fxgen.edit.importing.arguments import arguments_of
from fxgen.program.expressions import Operation

_RANGES = (("quant_min", "quant_max"), ("qmin", "qmax"), ("min_val", "max_val"), ("lower", "upper"))


def is_invalid(operation: Operation) -> bool:
    given = {each.parameter.name: each.value for each in arguments_of(operation) if type(each.value) in (int, float)}
    if any(given[low] > given[high] for low, high in _RANGES if low in given and high in given):
        return True
    if "quant_min" in given and "quant_max" in given:
        low, high = given["quant_min"], given["quant_max"]
        return low == high or given.get("scale", 1) <= 0 or not low <= given.get("zero_point", low) <= high
    return given.get("eps", 0) < 0
