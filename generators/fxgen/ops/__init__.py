"""The operator table. Importing a family's module enters its rules."""

from fxgen.ops import (  # noqa: F401
    constructors,
    control,
    indexing,
    layers,
    linear_algebra,
    pointwise,
    reductions,
    symbolic,
    views,
    writes,
)
from fxgen.ops.spelling import TABLE

__all__ = ["TABLE"]
