"""Hooks, parametrizations and autograd functions. A program's source embeds those that it uses."""

from typing import Any

import torch
from torch import nn


def passed(value: Any) -> Any:
    """Marks a literal that the caller passes to `forward`."""
    return value


def double_output(module: nn.Module, args: Any, output: torch.Tensor) -> torch.Tensor:
    return output + output


def double_inputs(module: nn.Module, args: Any) -> Any:
    return tuple(x + x for x in args)


class Halved(nn.Module):
    def forward(self, weight: torch.Tensor) -> torch.Tensor:
        return weight / 2


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
        return x.round()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> torch.Tensor:
        return gradient


class ReverseGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> torch.Tensor:
        return -gradient


class ClippedProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(x, y)
        return x * y

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        x, y = ctx.saved_tensors
        return (gradient * y).clamp(-0.5, 0.5), (gradient * x).clamp(-0.5, 0.5)


# A graph's node can call a function, but not `apply`.
def straight_through(x: torch.Tensor) -> Any:
    return StraightThrough.apply(x)


def reverse_gradient(x: torch.Tensor) -> Any:
    return ReverseGradient.apply(x)


def clipped_product(x: torch.Tensor, y: torch.Tensor) -> Any:
    return ClippedProduct.apply(x, y)
