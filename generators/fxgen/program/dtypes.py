"""Dtype groups and type promotion, written out here so that they check torch's instead of echoing it."""

from collections.abc import Sequence

WIDE = ("float32", "float64")
FLOATS = (*WIDE, "float16", "bfloat16")
SIGNED_INTS = ("int64", "int32", "int16", "int8")
INTS = (*SIGNED_INTS, "uint8")
BOOL = ("bool",)
NUMBERS = FLOATS + INTS
SIGNED = FLOATS + SIGNED_INTS
DISCRETE = INTS + BOOL
ALL = NUMBERS + BOOL
# Only the rules that say so take these.
COMPLEX = ("complex64", "complex128")
FLOAT8 = ("float8_e4m3fn", "float8_e5m2")
EVERY = ALL + COMPLEX + FLOAT8

# How often a fresh tensor gets each dtype, among those that fit.
WEIGHTS = dict(zip(EVERY, (24, 3, 2, 2, 5, 2, 0.5, 1, 1, 2, 0.5, 0.1, 0.2, 0.1)))

BITS = dict(zip(EVERY, (32, 64, 16, 16, 64, 32, 16, 8, 8, 8, 64, 128, 8, 8)))
COMPLEX_OF, REAL_OF = dict(zip(WIDE, COMPLEX)), dict(zip(COMPLEX, WIDE))
_OF_PYTHON = {"bool": "bool", "int": "int64", "float": "float32", "complex": "complex64"}


def category(dtype: str) -> int:
    return 3 if dtype in COMPLEX else 2 if dtype in FLOATS else 1 if dtype in INTS else 0


def promote(first: str, second: str) -> str:
    """Of complex and float8 dtypes, only with themselves and with Python's numbers."""
    if first == second:
        return first
    if category(first) != category(second):
        return max(first, second, key=category)
    if BITS[first] == BITS[second]:
        return "float32" if first in FLOATS else "int16"
    return max(first, second, key=BITS.__getitem__)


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


def alike(dtype: str, among: Sequence[str]) -> Sequence[str]:
    """The dtypes that an operand of this one may meet."""
    return among if dtype in ALL else (dtype,)


def floating(dtype: str) -> str:
    """What a function such as `exp` gives."""
    return dtype if category(dtype) > 1 else "float32"


def accumulated(dtype: str) -> str:
    """What `sum` gives."""
    return dtype if category(dtype) > 1 else "int64"
