"""The operator table. Importing a family's module enters its rules."""

from fxgen.ops import (  # noqa: F401
    collectives,
    constructors,
    control,
    custom_writes,
    functions,
    gradients,
    indexing,
    layers,
    linear_algebra,
    loops,
    opinfo,
    pointwise,
    quantization,
    reductions,
    regions,
    representations,
    sequence_layers,
    simple_layers,
    sized,
    symbolic,
    views,
    writes,
)
from fxgen.ops.spelling import TABLE

__all__ = ["TABLE"]
