"""A stand-in for a dict argument, which notices whether the program depends on the order of its keys."""

from collections.abc import Callable
from typing import Any

from torch.utils import _pytree as pytree


class OrderWatchingDict(dict):
    order_was_read = False

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return dict

    def __reduce_ex__(self, protocol: Any) -> Any:
        return dict, (list(self.items()),)


def _noticing(method: Callable[..., Any]) -> Callable[..., Any]:
    def noticed(self: OrderWatchingDict, *args: Any) -> Any:
        self.order_was_read = True
        return method(self, *args)

    return noticed


# With an `__iter__` of its own, `dict(d)` and `**d` go through `keys` too.
for _name in (
    "__iter__",
    "__reversed__",
    "__repr__",
    "__or__",
    "__ror__",
    "keys",
    "values",
    "items",
    "copy",
    "popitem",
):
    setattr(OrderWatchingDict, _name, _noticing(getattr(dict, _name)))
OrderWatchingDict.__name__ = "dict"

pytree.register_pytree_node(
    OrderWatchingDict, lambda table: (list(table.values()), list(table)), lambda items, keys: dict(zip(keys, items))
)
