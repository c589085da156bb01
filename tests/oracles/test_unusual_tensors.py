"""Results that few operators take."""

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import fxlab


@pytest.mark.parametrize("leak", [torch._to_functional_tensor, lambda x: FakeTensorMode().from_tensor(x)])
def test_a_result_without_values_is_a_difference(leak):
    with pytest.raises(AssertionError, match="a fake or functional tensor"):
        fxlab.assert_equivalent(lambda x: x + 1, lambda x: leak(x + 1), (torch.ones(2),))


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2, torch.complex64])
def test_rare_dtypes_are_compared_by_value(dtype):
    args = (torch.linspace(-3, 3, 8),)
    assert fxlab.assert_equivalent(lambda x: (x * 2).to(dtype), lambda x: (x + x).to(dtype), args).judged_share == 1
    with pytest.raises(AssertionError, match="but eager's is"):
        fxlab.assert_equivalent(lambda x: (x * 2).to(dtype), lambda x: (x * 3).to(dtype), args)
