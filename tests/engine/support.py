"""Checks that are small enough for a test."""

import runpy

import pytest

import fxgen
import fxlab


def only(*ops, max_ops=4, **options):
    return fxgen.programs(max_ops=max_ops, ops=ops, **{"symbolic": False} | options)


def as_role(role, fn, **contract):
    subject = fxlab.Subject(fn, **contract)
    subject._role = role
    return subject


def finding_of(subject, programs=None, **options):
    with pytest.raises(fxlab.Counterexample) as caught:
        fxlab.check_pass(subject, programs, **{"seed": 0} | options)
    return caught.value.result.findings[0]


def reproduce(finding):
    """The exception with which the finding's script fails."""
    test = runpy.run_path(finding.path)["test_reproducer"]
    with pytest.raises(Exception) as caught:
        test()
    return caught.value
