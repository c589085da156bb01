"""Telling a known PyTorch finding from a new one."""

import runpy
import warnings
from functools import cache

import torch

from fxlab.known.catalogue import CATALOGUE
from fxlab.known.records import Evidence, Known


@cache
def reproduces(known: Known) -> bool:
    """Whether the installed torch has the defect. A reproducer fails by assertion; any other error shows nothing."""
    try:
        with torch.random.fork_rng([]), torch.enable_grad(), warnings.catch_warnings(action="ignore"):
            runpy.run_path(str(known.path))["test_reproducer"]()
    except AssertionError:
        return True
    except Exception:
        return False
    return False


def match(evidence: Evidence) -> Known | None:
    candidates = (known for known in CATALOGUE if evidence.subject in known.subjects and known.signature(evidence))
    return next((known for known in candidates if reproduces(known)), None)
