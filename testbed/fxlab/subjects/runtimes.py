"""Compilers with their runtimes. Reproducers embed these functions, so they may use only torch and the runtime."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves, tree_unflatten

import fxgen
from fxlab import extras
from fxlab.hosts.base import ON_A_DEVICE
from fxlab.subjects.subject import Subject


@contextmanager
def refusing(lacks: Sequence[str]) -> Iterator[None]:
    """Turns an error that says what the runtime lacks into a refusal, however deeply it has been wrapped."""
    pattern = "|".join([*lacks, "[Uu]nsupported", "not (yet )?supported", "[Oo]nly supports?"])
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None:
            if isinstance(cause, NotImplementedError):
                raise NotImplementedError(str(cause)) from error
            if found := re.search(f"({pattern}).*", str(cause)):
                raise NotImplementedError(found[0]) from error
            cause = cause.__cause__
        raise


def like_the_module(program: ExportedProgram, run: Callable[[list[Any]], Sequence[Any]]) -> Callable[..., Any]:
    """A runtime takes and gives flat lists. It is run once here, since it may learn only then what it lacks."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return tree_unflatten(run(tree_leaves((args, kwargs))), program.call_spec.out_spec)

    run([x.clone() for x in tree_leaves(program.example_inputs)])
    return call


class Runtime(Subject):
    takes_sketches = False  # a sketch saves only the capture, which is little beside compiling

    @classmethod
    def of(cls, compiler: Callable[..., Any], slow_import: str, extra: str, *packages: str) -> Subject:
        """A runtime has its own generator, so its programs draw no random numbers."""
        programs = fxgen.programs(max_ops=8, randomness=False)
        subject = cls(compiler, irs="export", refusals=NotImplementedError, programs=programs)
        subject.contract = subject.contract.over(ON_A_DEVICE)
        subject.unavailable, subject.slow_imports = partial(extras.missing, extra, *packages), (slow_import,)
        return subject
