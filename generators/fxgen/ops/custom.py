"""A user's own operator."""

import random
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from fxgen.grow.builder import Builder, Misfit
from fxgen.grow.settings import Rule, Settings
from fxgen.ops.probing import emit_probed
from fxgen.ops.spelling import function
from fxgen.program import dtypes as dt


def dtype_names(dtypes: Sequence[torch.dtype]) -> tuple[str, ...]:
    names = tuple(str(dtype).removeprefix("torch.") for dtype in dtypes)
    if not names or not set(names) <= set(dt.ALL):
        raise ValueError(f"dtypes must be among torch.{', torch.'.join(dt.ALL)}; got {list(dtypes)}")
    return tuple(name for name in dt.ALL if name in names)


def module_reference(name: str) -> tuple[str, tuple[str, ...]]:
    """How a program spells a loaded module, and the lines that load it: in a reproducer too."""
    module = sys.modules[name]
    path = getattr(module, "__file__", None)
    if name.partition(".")[0] == "torch" or path is None or "site-packages" in Path(path).parts:
        return name, (f"import {name}",)
    alias = "user_" + "".join(char if char.isalnum() else "_" for char in name)
    return alias, (
        "import runpy, sys, types",
        f"{alias} = sys.modules.get({name!r}) if getattr(sys.modules.get({name!r}), '__file__', '') == {path!r} "
        f"else types.SimpleNamespace(**runpy.run_path({path!r}))",
    )


def function_reference(fn: Any, defined_in: str) -> tuple[str, tuple[str, ...]]:
    """How a program spells a function, and the lines that make that work."""
    fn = getattr(fn, "_opoverload", fn)
    if isinstance(fn, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return f"torch.ops.{fn}", () if str(fn).startswith("aten.") else module_reference(defined_in)[1]
    name = getattr(fn, "__name__", "")
    for owner in ("torch", "torch.nn.functional", "torch.linalg", "torch.special", "torch.fft"):
        if getattr(sys.modules[owner], name, None) is fn:
            return f"{owner}.{name}", ()
    home = getattr(fn, "__module__", "")
    if getattr(sys.modules.get(home), name, None) is not fn:
        raise TypeError(f"{fn!r} can't be named in a program: pass a torch operator or a module-level function")
    alias, lines = module_reference(home)
    return f"{alias}.{name}", lines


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
        self._code, imports = function_reference(fn, sys._getframe(1).f_globals["__name__"])
        self._operands, self._dtypes, self._rank = operands, dtype_names(dtypes), rank
        name = self._code.removesuffix(".default").rpartition(".")[2]
        self.rule = Rule(f"{name}#op", "custom", self._build, (name,), weight=25, imports=imports)
        self._try_out()

    def _build(self, b: Builder) -> None:
        first = b.tensor(self._dtypes, self._rank)
        operands = [first, *(b.shaped(first.shape, first.dtype) for _ in range(self._operands - 1))]
        options = {key: b.choose(key, values) for key, values in self._options.items()}
        emit_probed(b, function(self._code, *operands, **options), operands, self.rule.imports)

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
