"""Constant folding.

`_operators` and `_modules` say what one call may do, `_analysis` follows writes and aliases through a graph, and
`_plan` evaluates the constants without changing anything. `_fold`, `_exported` and `_split` then apply a plan,
with the metadata that `_metadata` works out for it. `_reliance` finds what a plan takes for granted, and `_conditions`
tests that on each call.
"""

from fxlab.passes._folding._conditions import FoldError
from fxlab.passes._folding._fold import fold_constants
from fxlab.passes._folding._split import split_constants, tag_constants

__all__ = ["FoldError", "fold_constants", "split_constants", "tag_constants"]
