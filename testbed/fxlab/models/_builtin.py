"""Models made only of layers that ship with torch."""

import torch
from torch import nn

from fxlab.models._seeding import Example


def transformer_encoder(*, layers: int = 2, width: int = 32, batch: int = 3) -> Example:
    """An `nn.TransformerEncoder` with four heads, on sequences of seven vectors."""
    layer = nn.TransformerEncoderLayer(width, nhead=4, dim_feedforward=2 * width, batch_first=True)
    return nn.TransformerEncoder(layer, layers, enable_nested_tensor=False), (torch.randn(batch, 7, width),)


def lstm(*, layers: int = 2, width: int = 16, batch: int = 3) -> Example:
    """An `nn.LSTM` on sequences of five vectors. It returns `(output, (hidden, cell))`."""
    return nn.LSTM(8, width, layers, batch_first=True), (torch.randn(batch, 5, 8),)


def conv_bn(*, layers: int = 2, width: int = 8, batch: int = 2) -> Example:
    """Blocks of convolution, batch norm and ReLU under a linear classifier."""
    blocks = [
        nn.Sequential(nn.Conv2d(channels, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU())
        for channels in [3] + [width] * (layers - 1)
    ]
    network = nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 10))
    return network, (torch.randn(batch, 3, 12, 12),)
