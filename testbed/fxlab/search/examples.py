"""Programs that are known to matter to a subject. The search judges them first, and then varies them."""

from typing import Any

import torch

from fxgen import Program
from fxgen.edit.importing import import_module
from fxgen.grow.settings import Settings
from fxlab.errors import UsageError
from fxlab.search.options import CheckOptions
from fxlab.subjects.loading import load_object
from fxlab.subjects.subject import Subject


def _around(given: Any, settings: Settings) -> tuple[Program, Settings]:
    given = load_object(given) if isinstance(given, str) else given
    given = given() if callable(given) and not isinstance(given, torch.nn.Module) else given
    if not (isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[0], torch.nn.Module)):
        raise UsageError(f"around takes (module, args), or a function that returns them; got {type(given).__name__}")
    module, args = given
    try:
        return import_module(module, tuple(args) if isinstance(args, tuple | list) else (args,), settings)
    except ValueError as error:
        raise UsageError(f"around: {error}") from error


def examples_for(subject: Subject, options: CheckOptions, settings: Settings) -> tuple[tuple[Program, ...], Settings]:
    """The settings come back with the rules that varying the examples needs."""
    if options.around is None:
        return (), settings
    example, settings = _around(options.around, settings)
    return (example,), settings
