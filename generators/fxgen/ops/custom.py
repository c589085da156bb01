"""A user's own operator."""

import random
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from fxgen.calls.probe import emit, probe
from fxgen.calls.references import reference
from fxgen.grow.builder import Builder, Misfit
from fxgen.grow.settings import Rule, Settings
from fxgen.ops.spelling import function
from fxgen.program import dtypes as dt
from fxgen.program.choices import RuleId, StepKind


def dtype_names(dtypes: Sequence[torch.dtype]) -> tuple[str, ...]:
    names = tuple(str(dtype).removeprefix("torch.") for dtype in dtypes)
    if not names or not set(names) <= set(dt.EVERY):
        raise ValueError(f"dtypes must be among torch.{', torch.'.join(dt.EVERY)}; got {list(dtypes)}")
    return tuple(name for name in dt.EVERY if name in names)


class Op:
    """An operator to generate: `fn(*tensors, **kwargs)`. Its result's type is found by running it.

    Args:
        fn: a `torch.ops` operator, a `torch.library.custom_op` or a module-level function.
        operands: how many tensors it takes. They have one shape and dtype.
        kwargs: for each keyword argument, the literal values to try.
        dtypes: the dtypes that it takes.
        rank: the rank that it needs, or the lowest and highest.
    """

    def __init__(
        self,
        fn: Callable[..., Any],
        operands: int = 1,
        *,
        kwargs: Mapping[str, Sequence[Any]] | None = None,
        dtypes: Sequence[torch.dtype] = (torch.float32,),
        rank: int | tuple[int, int] = (0, 4),
    ) -> None:
        if not callable(fn) or operands < 1:
            raise TypeError(f"Op takes a callable and at least 1 operand; got {fn!r} and {operands}")
        self._options = dict(kwargs or {})
        for key, values in self._options.items():
            if not isinstance(values, list | tuple | range) or not values:
                raise TypeError(f"kwargs[{key!r}] must list the values to try, such as [{values!r}]")
        self._code, imports = reference(fn, sys._getframe(1).f_globals["__name__"])
        self._operands, self._dtypes, self._rank = operands, dtype_names(dtypes), rank
        name = self._code.removesuffix(".default").rpartition(".")[2]
        self.rule = Rule(RuleId(name, StepKind.USER).key, "custom", self._build, (name,), weight=25, imports=imports)
        self._try_out()

    def _build(self, b: Builder) -> None:
        first = b.tensor(self._dtypes, self._rank)
        operands = [first, *(b.shaped(first.shape, first.dtype) for _ in range(self._operands - 1))]
        options = {key: b.choose(key, values) for key, values in self._options.items()}
        emit(b, call := function(self._code, *operands, **options), probe(b, call))

    def _try_out(self) -> None:
        """An operator that never runs would be left out of every program without a word."""
        reason = None
        for seed in range(20):
            try:
                Builder(Settings({self.rule.name: self.rule}), random.Random(seed), {}, False).apply(self.rule.name)
                return
            except Misfit as misfit:
                reason = misfit
        raise ValueError(f"{self._code} failed on every operand tried; check operands, dtypes and rank. Last: {reason}")

    def __repr__(self) -> str:
        return f"Op({self._code})"
