"""Telling a known PyTorch finding from a new one."""

import importlib
import warnings
from collections.abc import Iterable
from functools import cache

import torch

from fxlab.known.records import Evidence, Known


def run_reproducer(known: Known) -> None:
    # Imported and not run by path, since dynamo looks up the module of a function that it traces.
    with torch.random.fork_rng([]), torch.enable_grad(), warnings.catch_warnings(action="ignore"):
        importlib.import_module(f"fxlab.known.reproducers.{known.name}").test_reproducer()


@cache
def reproduces(known: Known) -> bool:
    """Whether the installed torch has the defect. A reproducer fails by assertion; any other error shows nothing."""
    try:
        run_reproducer(known)
    except AssertionError:
        return True
    except Exception:
        return False
    return False


def match(candidates: Iterable[Known], evidence: Evidence) -> Known | None:
    return next((k for k in candidates if k.signature and k.signature(evidence) and reproduces(k)), None)
