"""Recording each node's shape, dtype and layout."""

from fxlab.passes._shapes.metadata import tensor_metadata
from fxlab.passes._shapes.propagate import propagate_shapes

__all__ = ["propagate_shapes", "tensor_metadata"]
