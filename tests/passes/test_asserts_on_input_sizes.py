"""Checks on input sizes, which tracing keeps as guards or not at all."""

import pytest
import torch
from torch import _check as demand
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

from fxlab.passes import insert_runtime_asserts, record_checks
from tests.passes.test_asserts import raises


def same_length(x, y):
    torch._check(x.size(0) == y.size(0))
    return x.sum() * y.sum()


def has_elements(x, y):
    torch._check((x.size(0) > 0) & (y.size(0) < 9))
    return x.sum() * y.sum()


def by_an_imported_name(x, y):
    demand(x.size(0) % 2 == 0)
    return x.sum() * y.sum()


def by_a_local_name(x, y):
    insist = torch._check_value
    insist(x.size(0) < 6)
    return x.sum() * y.sum()


def traced(function):
    return make_fx(function, tracing_mode="symbolic")(torch.ones(4), torch.ones(4))


def refuses(function, first, second):
    try:
        return raises(function, torch.ones(first), torch.ones(second))
    except ValueError:
        return True


def assert_refuses_what_eager_does(gm, function):
    sizes = [(first, second) for first in range(10) for second in range(10)]
    assert [refuses(gm, *pair) for pair in sizes] == [refuses(function, *pair) for pair in sizes]


@pytest.mark.parametrize("function", [same_length, has_elements, by_an_imported_name, by_a_local_name])
def test_a_recorded_check_is_asserted_as_it_was_written(function):
    with record_checks():
        gm = traced(function)
    assert len(insert_runtime_asserts(gm).added) == 1
    assert_refuses_what_eager_does(gm, function)
    assert not insert_runtime_asserts(gm)


@pytest.mark.parametrize("function", [by_an_imported_name, by_a_local_name])
def test_a_check_under_another_name_needs_no_record(function):
    insert_runtime_asserts(gm := traced(function))
    assert_refuses_what_eager_does(gm, function)


def test_without_a_record_the_result_says_what_was_assumed():
    def program(x, y):
        torch._check(x.size(0) == y.size(0))
        return x[:3] if x.size(0) > 3 else y

    result = insert_runtime_asserts(traced(program))
    assert not result.added
    assert {"y_1.size(0) == x_1.size(0)", "x_1.size(0) >= 2", "x_1.size(0) > 3"} <= set(result.assumed)


def test_a_recorded_check_keeps_the_users_line():
    with record_checks():
        gm = traced(by_an_imported_name)
    insert_runtime_asserts(gm)
    with pytest.raises(RuntimeError, match=r"test_asserts_on_input_sizes.py:\d+ demand\("):
        gm(torch.ones(3), torch.ones(3))


class Net(nn.Module):
    forward = staticmethod(has_elements)


def test_an_exported_program_is_taken():
    dims = [{0: torch.export.Dim.AUTO}] * 2
    with record_checks():
        program = torch.export.export(Net(), (torch.ones(4), torch.ones(5)), dynamic_shapes=dims)
    assert insert_runtime_asserts(program)
    assert_refuses_what_eager_does(program.module(check_guards=False), has_elements)
