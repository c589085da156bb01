"""Graph passes that need only torch and sympy. Each loads on first use."""

from typing import TYPE_CHECKING

from fxlab._lazy import lazy_exports

if TYPE_CHECKING:
    from fxlab.passes._asserts import insert_runtime_asserts, record_checks
    from fxlab.passes._folding import FoldError, fold_constants, split_constants, tag_constants
    from fxlab.passes._shapes import propagate_shapes, tensor_metadata

__all__ = [
    "FoldError",
    "fold_constants",
    "insert_runtime_asserts",
    "propagate_shapes",
    "record_checks",
    "split_constants",
    "tag_constants",
    "tensor_metadata",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "FoldError": "._folding",
        "fold_constants": "._folding",
        "tag_constants": "._folding",
        "split_constants": "._folding",
        "propagate_shapes": "._shapes",
        "tensor_metadata": "._shapes",
        "insert_runtime_asserts": "._asserts",
        "record_checks": "._asserts",
    },
)
