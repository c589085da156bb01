"""Operators that only an import of this file registers."""

import os

import torch


@torch.library.custom_op("fxgen_tests::add_norm", mutates_args=("x", "residual"))
def add_norm(x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor, eps: float) -> None:
    residual.add_(x)
    x.copy_(torch.nn.functional.rms_norm(residual, x.shape[-1:], weight, eps))


@torch.library.custom_op("fxgen_tests::picky", mutates_args=())
def picky(x: torch.Tensor, table: torch.Tensor, rows: torch.Tensor, bits: int) -> torch.Tensor:
    assert x.dtype == torch.int8, "x"
    assert x.dim() == 2, "x"
    assert bits == 8, "bits"
    assert rows.dtype == torch.int32, "rows"
    assert table.shape == (x.shape[1], 2), "table"
    return (x.float() @ table.float())[rows]


@torch.library.custom_op("fxgen_tests::deadly", mutates_args=())
def deadly(x: torch.Tensor, level: int) -> torch.Tensor:
    if level == 3 or 5 in x.shape[:1] * (level == 2):
        os.abort()
    return x + level


@torch.library.custom_op("fxgen_tests::unwritten", mutates_args=())
def unwritten(x: torch.Tensor) -> torch.Tensor:
    return torch.empty(3)
