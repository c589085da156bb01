"""The graph gives eager's containers, and in them tensors of eager's shape, dtype and device."""

from collections.abc import Iterator
from typing import Any

import torch

from fxlab.oracles.mismatch import Mismatch, Symptom, rerun
from fxlab.oracles.observation import outline
from fxlab.oracles.sides import Sides, describe

_SYMPTOMS = {"shape": Symptom.SHAPE, "dtype": Symptom.DTYPE, "device": Symptom.DEVICE}


def other_containers(actual: Any, expected: Any) -> str | None:
    """Takes the outlines of both results."""
    return f"the graph returns {actual}, but eager returns {expected}" if actual != expected else None


def other_attribute(actual: torch.Tensor, expected: torch.Tensor, name: str) -> str | None:
    found, wanted = getattr(actual, name), getattr(expected, name)
    return f"has {name} {found}, but eager's has {wanted}" if found != wanted else None


def check(sides: Sides) -> Iterator[Mismatch]:
    if problem := other_containers(sides.actual.structure, sides.expected.structure):
        in_script = rerun(other_containers, "outline(actual)", "outline(expected)", uses=(outline,))
        yield Mismatch("structure", Symptom.CONTAINER, problem, in_script, details=sides.actual.structure)
    # Other random numbers can give another data-dependent shape.
    own_draws = sides.after_a_draw and "randomness" not in sides.oracles
    for key in sides.keys:
        wanted, found = sides.expected.values[key], sides.actual.values.get(key)
        for name, symptom in _SYMPTOMS.items():
            if found is None or not (problem := other_attribute(found, wanted, name)):
                continue
            data_dependent = name == "shape" and wanted.dim() == found.dim()
            if not (data_dependent and (own_draws or sides.rounding.decides_shape(sides.expected, key))):
                in_script = rerun(other_attribute, *sides.sources(key), repr(name))
                yield Mismatch("structure", symptom, f"{describe(key)} {problem}", in_script, (key,))
                break
