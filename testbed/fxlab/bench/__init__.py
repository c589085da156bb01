"""Timing, peak memory and scaling, shared by `fxlab bench` and the pytest-benchmark suite.

`errors`, `results` and `analysis` don't import torch, so a report can be made without it.
"""
