"""The graph gives eager's numbers, up to rounding.

Most results agree within a fixed tolerance. Where they don't, each element is allowed as much as eager's own rounding
could account for. Beyond that, a float64 run of both sides tells another function from a less accurate one.
"""

from collections.abc import Iterator

import torch

from fxlab.exemptions import EXEMPTIONS
from fxlab.oracles.mismatch import Check, Key, Mismatch, Symptom
from fxlab.oracles.rounding.allowance import Difference, close
from fxlab.oracles.sides import Judged, Sides, describe

_ORACLE_OF = {"output": "values", "input": "state", "state": "state", "gradient": "gradients"}


def _mismatch(sides: Sides, key: Key, difference: Difference, among: torch.Tensor, symptom: Symptom) -> Mismatch:
    """For the worst of some elements."""
    position = torch.where(among, difference.error, -1).argmax()
    index = tuple(map(int, torch.unravel_index(position, among.shape))) if among.dim() else ()
    found, wanted = difference.actual[index].item(), difference.expected[index].item()
    message = f"{describe(key)}{f' at {list(index)}' if index else ''} is {found!r}, but eager's is {wanted!r}"
    if symptom is Symptom.ACCURACY:
        kind, message = "accuracy", f"{message}; the graph is the same function, but far less accurate"
    else:
        kind = "randomness" if sides.expected.random_state != sides.actual.random_state else _ORACLE_OF[key[0]]
    error, tolerance = float(difference.error[index]), float(difference.allowed[index])
    cast = ".float()" * (sides.expected.values[key].itemsize == 1 and isinstance(wanted, float))  # for float8
    ours, theirs = (f"torch.as_tensor({side})[{index}]{cast}" for side in sides.sources(key))
    options = f"rtol=0, atol={tolerance!r}, equal_nan=True, check_dtype=False"
    in_script = Check(f"torch.testing.assert_close({ours}, {theirs}, {options})")
    return Mismatch(kind, symptom, message, in_script, (key,), error=error, tolerance=tolerance)


def _wrong_value(sides: Sides, key: Key, difference: Difference, wrong: torch.Tensor) -> Mismatch:
    monitor, exemption = sides.rounding.monitor, ""
    if monitor.exceeds_limits:
        exemption = "quantization-limits"
    elif sides.transformed.finite and monitor.meets_non_finite:
        # Finite inputs can still give a NaN on the way, as `log` does. What a pass makes of that is outside its domain.
        if (between_numbers := wrong & difference.error.isfinite()).any():
            wrong = between_numbers
        else:
            exemption = "non-finite"
    found = _mismatch(sides, key, difference, wrong, Symptom.VALUE)
    return EXEMPTIONS[exemption].given_to(found) if exemption else found


def _judge(sides: Sides, key: Key, difference: Difference) -> Iterator[Mismatch | Judged]:
    unjudged, lost = difference.excused, torch.zeros_like(difference.excused)
    if (beyond := difference.beyond).any():
        inaccurate = sides.rounding.only_less_accurate(key, difference)
        if (wrong := beyond & ~inaccurate).any():
            yield _wrong_value(sides, key, difference, wrong)
        elif (gross := difference.gross).any() and "accuracy" in sides.oracles and sides.rounding.ordinary:
            yield _mismatch(sides, key, difference, gross, Symptom.ACCURACY)
        else:
            lost = gross | (beyond & ~difference.expected.isfinite())
    if sides.is_result(key):
        yield Judged(int((~(unjudged | lost)).sum()), bool(lost.any()))


def _tolerate(sides: Sides, differences: dict[Key, Difference]) -> None:
    if any(tolerance := sides.transformed.tolerance):
        for difference in differences.values():
            difference.tolerate(tolerance, sides.rounding.step if tolerance.steps else 0)


def check(sides: Sides) -> Iterator[Mismatch | Judged]:
    differences = {}
    for key, (wanted, found) in sides.pairs.items():
        if _ORACLE_OF[key[0]] not in sides.oracles:
            continue
        if not close(wanted, found):
            differences[key] = Difference(wanted, found)
        elif sides.is_result(key):
            yield Judged(wanted.numel())
    _tolerate(sides, differences)
    if sides.after_a_draw and any(difference.beyond.any() for difference in differences.values()):
        again = {key: difference for key, difference in sides.rounding.drawn_by_index().items() if key in differences}
        _tolerate(sides, again)
        differences |= {key: difference for key, difference in again.items() if not difference.beyond.any()}
    if unexplained := {key: difference for key, difference in differences.items() if difference.beyond.any()}:
        sides.rounding.widen(unexplained)
    for key, difference in differences.items():
        yield from _judge(sides, key, difference)
