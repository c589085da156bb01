"""The operator table. Importing a family's module enters its rules."""

from fxgen.ops import (  # noqa: F401
    constructors,
    control,
    custom_writes,
    indexing,
    layers,
    linear_algebra,
    opinfo,
    pointwise,
    quantization,
    reductions,
    sized,
    symbolic,
    views,
    writes,
)
from fxgen.ops.spelling import TABLE

__all__ = ["TABLE"]
