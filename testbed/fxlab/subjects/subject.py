"""A pass with its contract."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from fxlab.errors import UsageError
from fxlab.oracles.names import as_names, select
from fxlab.subjects.names import FORMS, check_ir


def name_of(fn: Any) -> str:
    while isinstance(fn, partial):
        fn = fn.func
    return fn if isinstance(fn, str) else getattr(fn, "__name__", type(fn).__name__)


class Subject:
    """A pass, a list of passes or a torch.compile backend, with its contract.

    Args:
        passes: the pass, in any accepted form, or a list of them to run in order.
        name: its name in reports.
        irs: the IRs that it takes. Programs are shared out among them, unless the check names one.
        functional: it takes only programs that write to nothing, and is given no others.
        inserts_asserts: its job is to insert asserts, so on `checks` it is judged against eager alone.
        precondition: given the GraphModule, whether it is inside the contract. A failure outside is no defect.
        refusals: exception types with which it declines a graph.
        allow: default oracles to waive, such as "checks" for a pass that may drop asserts.
        also: optional oracles to add.
    """

    def __init__(
        self,
        passes: Callable[..., Any] | Sequence[Callable[..., Any]],
        *,
        name: str | None = None,
        irs: str | Sequence[str | Callable[..., Any]] = (),
        functional: bool = False,
        inserts_asserts: bool = False,
        precondition: Callable[[Any], bool] | None = None,
        refusals: type[Exception] | Iterable[type[Exception]] = (),
        allow: str | Iterable[str] = (),
        also: str | Iterable[str] = (),
    ) -> None:
        self._passes = tuple(passes) if isinstance(passes, list | tuple) else (passes,)
        if not self._passes:
            raise UsageError("the list of passes is empty")
        for fn in self._passes:
            if not callable(fn):
                raise UsageError(f"the subject is {type(fn).__name__}, which isn't callable. {FORMS}")
        self.name = name or "+".join(map(name_of, self._passes))
        self._irs = tuple(map(check_ir, (irs,) if isinstance(irs, str) or callable(irs) else irs))
        self._functional, self._precondition = functional, precondition
        self._refusals = (refusals,) if isinstance(refusals, type) else tuple(refusals)
        if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in self._refusals):
            raise UsageError(f"refusals takes exception types; got {refusals!r}")
        self._allow, self._also = as_names(allow), as_names(also)
        select(self._allow, self._also)
        self._role = "inserter" if inserts_asserts else "pass"  # which procedure judges it
        # Only built-in subjects change these.
        self._focus: Any = None
        self._builtin = False
        self._unavailable: Callable[[], str | None] | None = None

    def __repr__(self) -> str:
        return f"Subject({self.name})"
