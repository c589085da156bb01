"""What a pass answers for in one check: what the user has declared, and otherwise its host's defaults."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import takewhile
from typing import Any, NamedTuple

import torch

from fxlab.contract import Contract
from fxlab.hosts.base import NO_HOST, Host, kind_of_pass
from fxlab.judge.wants import stem
from fxlab.judge.watching import operator_name
from fxlab.subjects.hints import Hints

WRITES, SYMBOLIC, HALF = "a write to a tensor", "a symbolic size", "float16"
_ON_SYMBOLIC_SIZES = ("sym_size", "sym_numel", "sym_constrain_range", "sym_constrain_range_for_size", "_assert_scalar")
# What a user declares of these counts for more than a host's default, so a check's contract has only the former.
_KEPT_APART: dict[str, Any] = dict.fromkeys(("finite", "contiguous", "static", "dtypes"))
_KEPT_APART |= dict.fromkeys(("irs", "allow", "also"), ())


class Terms(NamedTuple):
    contract: Contract
    host: Host = NO_HOST
    defaults: Contract = Contract()  # the host's
    beyond: tuple[str, ...] = ()  # what some programs have all the same. On those, only a silent failure counts


def bare_name(operator: Any) -> str:
    """Such as "add", for an operator or its name."""
    return stem(operator if isinstance(operator, str) else operator_name(operator) or str(operator))


def _widened(defaults: Contract, hints: Hints, ir: str) -> Contract:
    """To the operators and dtypes that the pass's code names. It could never fire otherwise."""
    in_place = (name for name in +hints.operators if re.fullmatch(r"[a-z]\w*[a-z\d]_", name))
    if ir == "export" and any(hasattr(torch.ops.aten, name) for name in in_place):
        defaults = replace(defaults, functional=None)
    if any(hints.operators[name] for name in _ON_SYMBOLIC_SIZES):
        defaults = replace(defaults, static=None)
    if defaults.dtypes and "bool" in hints.dtypes:
        defaults = replace(defaults, dtypes=(*defaults.dtypes, "bool"))
    return defaults


def _earlier_passes(host: Host, passes: Sequence[Any], defaults: Contract) -> tuple[Any, ...]:
    """Those that the host runs before the first of `passes` that it has."""
    kinds = list(map(kind_of_pass, passes))
    if (listed := defaults.after) is None:
        pipeline = tuple(host.pipeline())
        listed = pipeline if any(kind_of_pass(each) in kinds for each in pipeline) else ()
    return tuple(takewhile(lambda earlier: kind_of_pass(earlier) not in kinds, listed))


def terms_of(passes: Sequence[Any], own: Contract, host: Host, hints: Hints) -> Terms:
    defaults = _widened(reduce(Contract.over, map(host.contract, passes)), hints, host.ir)
    after = _earlier_passes(host, passes, defaults) if own.after is None else None
    unusual = {
        WRITES: defaults.functional and own.functional is None,
        SYMBOLIC: defaults.static and own.static is None,
        HALF: defaults.dtypes and HALF not in defaults.dtypes and own.dtypes is None,
    }
    beyond = tuple(filter(unusual.get, unusual)) if host.is_a_device and own.programs is None else ()
    return Terms(own.over(replace(defaults, after=after, **_KEPT_APART)), host, defaults, beyond)
