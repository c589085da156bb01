"""Dtype groups and type promotion, written out here so that they check torch's instead of echoing it."""

WIDE = ("float32", "float64")
FLOATS = (*WIDE, "float16", "bfloat16")
SIGNED_INTS = ("int64", "int32", "int16", "int8")
INTS = (*SIGNED_INTS, "uint8")
BOOL = ("bool",)
NUMBERS = FLOATS + INTS
SIGNED = FLOATS + SIGNED_INTS
DISCRETE = INTS + BOOL
ALL = NUMBERS + BOOL
EVERY = ALL  # what a program may hold

# How often a fresh tensor gets each dtype, among those that fit.
WEIGHTS = dict(zip(ALL, (24, 3, 2, 2, 5, 2, 0.5, 1, 1, 2)))

_BITS = dict(zip(ALL, (32, 64, 16, 16, 64, 32, 16, 8, 8, 1)))
_OF_PYTHON = {"bool": "bool", "int": "int64", "float": "float32"}


def category(dtype: str) -> int:
    return 2 if dtype in FLOATS else 1 if dtype in INTS else 0


def promote(first: str, second: str) -> str:
    if first == second:
        return first
    if category(first) != category(second):
        return max(first, second, key=category)
    if _BITS[first] == _BITS[second]:
        return "float32" if first in FLOATS else "int16"
    return max(first, second, key=_BITS.__getitem__)


def result_type(*operands: tuple[str, int | None]) -> str:
    """The promoted dtype of (dtype, rank) operands; rank None marks a Python scalar.

    Tensors with dimensions outrank 0-d tensors, which outrank Python scalars, unless of a lower category.
    """
    tiers: dict[int, str] = {}
    for dtype, rank in operands:
        tier = 2 if rank is None else 1 if rank == 0 else 0
        dtype = _OF_PYTHON[dtype] if rank is None else dtype
        tiers[tier] = promote(tiers.get(tier, dtype), dtype)
    return max((tiers[tier] for tier in sorted(tiers)), key=category)


def floating(dtype: str) -> str:
    """What a function such as `exp` gives."""
    return dtype if dtype in FLOATS else "float32"


def accumulated(dtype: str) -> str:
    """What `sum` gives."""
    return dtype if dtype in FLOATS else "int64"
