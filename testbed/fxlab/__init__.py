"""A property-based testbed for PyTorch graph passes. Each name loads on first use, so importing this costs no torch."""

from typing import TYPE_CHECKING

from fxlab._lazy import lazy_exports

if TYPE_CHECKING:
    from fxlab.api import assert_equivalent, check_pass
    from fxlab.contract import Contract
    from fxlab.errors import Counterexample, NeverFired, UsageError
    from fxlab.findings.records import Finding, Result
    from fxlab.hosts.base import Host
    from fxlab.subjects.subject import Subject

__all__ = [
    "Contract",
    "Counterexample",
    "Finding",
    "Host",
    "NeverFired",
    "Result",
    "Subject",
    "UsageError",
    "assert_equivalent",
    "check_pass",
]

__getattr__ = lazy_exports(
    __name__,
    {
        **dict.fromkeys(("assert_equivalent", "check_pass"), ".api"),
        **dict.fromkeys(("Finding", "Result"), ".findings.records"),
        **dict.fromkeys(("Counterexample", "NeverFired", "UsageError"), ".errors"),
        "Contract": ".contract",
        "Host": ".hosts.base",
        "Subject": ".subjects.subject",
    },
)
