"""Deep, narrow programs, shaped as models are: one tensor goes through layer after layer, with skip connections."""

from itertools import accumulate

from fxgen.grow.builder import Builder, Misfit, Value
from fxgen.grow.chooser import RulePicker
from fxgen.grow.dice import weighted
from fxgen.program import dtypes as dt

# Families whose operators keep finite values finite. One `log` would leave only NaN for every later layer.
_FAMILIES = {
    "product": 4, "normalisation": 4, "activation": 3, "convolution": 2, "reshape": 2, "permutation": 2,
    "attention": 1, "copy": 1, "joining": 1, "pooling": 0.5, "softmax": 0.5, "slicing": 0.5, "custom": 3,
}  # fmt: skip
_SKIP_SHARE = 0.15
_SKIP_REACH = 8
_PATIENCE = 200  # failures in a row, after which the allowed operators are taken not to stack


def _carries_on(b: Builder, trunk: Value, first_new_id: int) -> bool:
    """Whether the last step turned the trunk into one tensor that can take its place, and added no input."""
    step = b.steps[-1]
    if len(step.results) != 1 or trunk.id not in step.value_reads:
        return False
    result = b.values[step.ids[0]]
    roomy = 2 <= result.rank <= 4 and not result.data_sized and min(map(b.example, result.shape)) > 0
    new_leaves = [b.leaves[value] for value in step.reads if value >= first_new_id]
    return (
        roomy
        and result.dtype == trunk.dtype
        and b.example(result.shape[-1]) > 1
        and all(leaf.kind != "input" and leaf.fill not in ("zeros", "ones", "uniform") for leaf in new_leaves)
    )


def deepen(chooser: RulePicker, size: int) -> None:
    """Stacks operators on a new input until the program has `size` steps, as far as the allowed ones stack."""
    b, rng = chooser.builder, chooser.rng
    families = [family for family in _FAMILIES if family in b.settings.draws]
    odds = list(accumulate(_FAMILIES[family] for family in families))
    shape = (b.size() or 2, *(rng.choice([2, 3, 4, 6]) for _ in range(rng.randint(1, 3))))
    floats = [dtype for dtype in dt.WIDE if dtype in b.settings.dtypes]
    trunk = [b.fresh(shape, b.dtype(floats or b.settings.dtypes), 0, kind="input")]
    outer, b.leaf_kind, failures = b.pool, "parameter", 0
    while len(b.steps) < size and failures < _PATIENCE:
        b.pool, last, first_new_id = trunk[-_SKIP_REACH:], trunk[-1], b.next_id
        earlier = [value for value in b.pool[:-2] if value.shape == last.shape]
        failures += 1
        try:
            if earlier and rng.random() < _SKIP_SHARE:
                b.apply("add", last, rng.choice(earlier), with_scalar=False)
            elif families and failures < _PATIENCE // 2:
                b.apply(weighted(rng, *b.settings.draws[weighted(rng, families, odds)]), last)
            else:
                b.apply(chooser.op(), last)
        except Misfit:
            continue
        if _carries_on(b, last, first_new_id):
            trunk.append(b.values[b.steps[-1].ids[0]])
            failures = 0
        else:
            b.undo()
    b.pool, b.leaf_kind = [*outer, *trunk], None
