"""Seeded tensor contents. A program's source embeds these two functions, so they may use only torch."""

import torch

# What an unconstrained input may hold, from the plainest.
REGIMES = ("normal", "ties", "nan", "large", "inf", "tiny")
NON_FINITE = ("nan", "inf")
FILLS = (*REGIMES, "zeros", "ones", "uniform", "positive", "nonzero", "divisor")
FREE_FILLS = ("normal", "ties", "zeros", "ones", "uniform")  # of leaves that any step may use
LAYOUTS = ("contiguous", "transposed", "sliced", "channels_last", "offset", "expanded")


def tensor(
    shape: tuple, dtype: torch.dtype, seed: int, fill: str | int = "normal", layout: str = "", device: str = "cpu"
) -> torch.Tensor:
    """Seeded values. An integer `fill` gives indices below it."""
    rng = torch.Generator().manual_seed(seed)
    data = torch.randn(shape, generator=rng, dtype=torch.float64)
    if dtype.is_complex and fill not in ("zeros", "ones", "uniform"):
        data = torch.complex(tensor(shape, data.dtype, seed, fill), tensor(shape, data.dtype, seed + 1, fill))
    elif isinstance(fill, int):
        data = torch.randint(fill, shape, generator=rng)
    elif fill in ("zeros", "ones", "uniform"):
        data = torch.full(shape, {"zeros": 0, "ones": 1, "uniform": 2}[fill])
    elif fill in ("positive", "nonzero"):
        data = (data.abs() + (0.25 if dtype.is_floating_point else 1)) * (data.sign() if fill == "nonzero" else 1)
    elif fill == "divisor":
        data = torch.where(data < 0, data - 2, data + 1)
    elif dtype == torch.bool:
        data = data > 0
    elif not dtype.is_floating_point:
        data = data * (min(torch.iinfo(dtype).max, 2**36) / 3 if fill == "large" else 1 if fill == "ties" else 4)
    elif fill in ("nan", "inf"):
        data = torch.where(torch.rand(shape, generator=rng) < 0.25, data * float(fill), data)
    elif fill != "normal":
        data = (data * 2).round() / 2 if fill == "ties" else data * (30 if fill == "large" else 1e-3)
    data = (data if dtype.is_floating_point or dtype.is_complex else data.long()).to(device, dtype)
    if layout in ("transposed", "channels_last") and len(shape) > 1:
        dim = 0 if layout == "transposed" else 1
        return data.movedim(dim, -1).contiguous().movedim(-1, dim)
    if layout in ("sliced", "offset") and shape:
        return torch.stack([data, data], -1)[..., 1] if layout == "sliced" else torch.stack([data, data])[1]
    return data[:1].expand(shape) if layout == "expanded" and shape else data


def layer(module: torch.nn.Module, dtype: torch.dtype, seed: int, device: str = "cpu") -> torch.nn.Module:
    """`module` with seeded weights and statistics, none at its neutral default."""
    module = module.to(device, dtype)
    for index, (name, value) in enumerate(module.state_dict().items()):
        if value.is_floating_point():
            value.copy_(tensor(value.shape, dtype, seed + index, "positive" if name.endswith("var") else "normal"))
    return module
