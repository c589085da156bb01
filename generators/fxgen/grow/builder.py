"""Builds a program one step at a time, valid by construction.

An operator's rule asks the builder for operands and choices. Each answer is recorded on the step, and a step's
record can be offered back as a hint: what still fits is kept and the rest is drawn anew. Idioms, variation
and reduction all work that way.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any, TypeVar

from fxgen.grow.dice import weighted
from fxgen.grow.settings import FREE_FILLS, Rule, Settings
from fxgen.program import dtypes as dt
from fxgen.program import scopes, sizes, traits
from fxgen.program.calls import CONTROL_SHAPES, DOMAINS
from fxgen.program.choices import SIMPLEST, Choices, StepKind, Verbatim, same
from fxgen.program.contents import LAYOUTS
from fxgen.program.expressions import Operation, is_non_finite
from fxgen.program.records import UNAPPLIED, WEIGHT_KINDS, Effects, Leaf, Step, Type
from fxgen.program.signature import PASSED
from fxgen.program.sizes import Shape, Size, is_static

T = TypeVar("T")

MAX_RANK = 5
ANY_OPERAND = -1  # as a hinted operand: no preference
_OPEN: Any = object()  # a choice that no hint settles
_UNKNOWN_SIZE = 3  # stands in for a data-dependent size when judging how large a tensor is
_VIEWS = ("slicing", "reshape", "permutation", "expansion")  # families whose views hold their operand's elements
_SEEDS = range(1000)
_AWKWARD_NAMES = (
    "weight", "bias", "_frozen_param0", "_tensor_constant0", "_param_constant0", "_folded_0", "0", "add", "x0",
    "block0_layer0", "block0_layer1", "block0_w0", "input",
)  # fmt: skip


class Misfit(Exception):
    """The rule can't apply here. The builder undoes the attempt."""


class TooLarge(Misfit):
    """A result would have too many elements or dimensions."""


@dataclass(eq=False, slots=True)
class Value:
    """What the builder knows about a tensor or scalar."""

    id: int
    shape: Shape
    dtype: str
    base: int  # the value whose storage it may share
    scalar: bool = False
    expr: Size = None
    writable: bool = True
    contiguous: bool = True  # known to be, so that `view` works
    grad: bool = False
    constant: bool = False  # depends on weights only
    data_sized: bool = False
    limit: Size = None  # its elements are known to be indices below this
    distinct: bool = False  # and no two of them are equal

    @property
    def rank(self) -> int:
        return len(self.shape)


@lru_cache(maxsize=1024)
def _dtype_odds(among: tuple[str, ...], allowed: tuple[str, ...], favourite: str) -> tuple[list[str], list[float]]:
    names = [dtype for dtype in among if dtype in allowed] or list(among[:1])
    boosted = {"float32": 72, "": 0}.get(favourite, 150)
    return names, list(accumulate(boosted if dtype == favourite else dt.WEIGHTS[dtype] for dtype in names))


class Builder:
    def __init__(self, settings: Settings, rng: random.Random, bindings: Mapping[str, Any], training: bool) -> None:
        self.settings, self.rng, self.training = settings, rng, training
        self.bindings = dict(bindings)
        self.minimums: dict[str, int] = {}
        self.leaves: dict[int, Leaf] = {}
        self.steps: list[Step] = []
        self.rules_used: dict[str, Rule] = {}
        self.values: dict[int, Value] = {}
        self.pool: list[Value] = []  # free to use as operands, the most recent last
        self.abandoned: set[int] = set()
        self.split: set[int] = set()  # storages with views that autograd can't follow through a write
        self.next_id = 0
        self.scope = ""
        # The mix that fresh leaves are drawn from.
        self.favourite_dtype = ""
        self.size_pool: list[Size] = [2, 3, 4]
        self.odd_layouts = 0.15
        self.declared = "auto"
        self.quirks = 0.0  # the chance that a leaf has traits
        self.leaf_kind: str | None = None
        self.scalars: Sequence[Any] = ()  # extra scalars worth trying
        self.favoured: Sequence[str] = ()  # operators that a rule which holds others should prefer
        self.hint = Step("")
        self._operands: list[int] = []
        self._choices: dict[str, Any] = {}
        self.rule: Rule  # the one that is running

    # Running a rule

    def apply(self, name: str, *operands: Value | None, **choices: Any) -> list[Value]:
        """Applies an operator, with these operands and choices wherever they fit. Gives its results."""
        ids = tuple(operand.id if operand else ANY_OPERAND for operand in operands)
        return self.replay(Step(name, operands=ids, choices=Choices(choices)))

    @property
    def full(self) -> bool:
        return len(self.steps) >= self.settings.max_ops

    def replay(self, hint: Step, rule: Rule | None = None) -> list[Value]:
        """`rule` stands in for the one that the settings have."""
        if not (rule := rule or self.settings.rules.get(hint.op)) or self.full:
            raise Misfit
        self.rule, self.hint, self._operands, self._choices = rule, hint, [], {}
        self.rules_used[hint.op] = rule
        self.first_fitting(partial(self.rule.build, self))
        return [self.values[value] for value, _ in self.steps[-1].results]

    def first_fitting(self, *ways: Callable[[], None]) -> None:
        """Runs the rest of a rule in the first of these ways that fits."""
        for way in ways:
            saved = dict(self.minimums), list(self.pool), list(self._operands), dict(self._choices)
            try:
                way()
                return
            except Misfit:
                self.minimums, self.pool, self._operands, self._choices = saved
                if way is ways[-1]:
                    raise

    def choose(self, name: str, options: Sequence[T], any_literal: bool = False) -> T:
        """One of the options, which list the simplest first. With `any_literal`, a hint needn't be among them."""
        # An imported step keeps the literal that its author wrote.
        if self.settings.finite and self.rule.kind is not StepKind.IMPORTED:
            options = [option for option in options if not is_non_finite(option)]
        if not options:
            raise Misfit
        chosen = wanted = self.hint.choices.get(name, _OPEN)
        if wanted is not _OPEN:
            unlisted = wanted if any_literal and type(wanted) is not Verbatim else _OPEN
            chosen = next((option for option in options if wanted is SIMPLEST or same(option, wanted)), unlisted)
        self._choices[name] = chosen = self.rng.choice(options) if chosen is _OPEN else chosen
        return chosen

    def hinted(self, name: str, valid: Callable[[Any], Any] = bool) -> Any:
        """A choice that is never drawn, only asked for by a block: its value if that is still valid, else None."""
        value = self.hint.choices.get(name, SIMPLEST)
        if value is SIMPLEST or not valid(value):
            return None
        self._choices[name] = value
        return value

    def dim(self, x: Value, name: str = "dim", where: Callable[[int], Any] | None = None) -> int:
        """A dimension of `x`, spelled from either end."""
        dims = [dim for dim in range(x.rank) if where is None or where(dim)]
        return self.choose(name, dims + [dim - x.rank for dim in dims])

    def example(self, size: Size) -> int:
        if is_static(size):
            return size
        return sizes.substitute(size, {name: self.bindings.get(name, _UNKNOWN_SIZE) for name in sizes.symbols_in(size)})

    def require(self, size: Size, least: int) -> None:
        """Narrows the admitted sizes so that `size >= least`."""
        if is_static(size) and size >= least:
            return
        names = sizes.symbols_in(size)
        while sizes.lowest(size, self.minimums) < least:
            raisable = [name for name in names if name[0] == "s" and self.minimums.get(name, 0) < self.bindings[name]]
            if not raisable:
                raise Misfit
            lowest = min(raisable, key=lambda name: self.minimums.get(name, 0))
            self.minimums[lowest] = self.minimums.get(lowest, 0) + 1

    def nonempty(self, *operands: Value) -> None:
        for x in operands:
            for size in x.shape:
                self.require(size, 1)

    # Operands

    def _hinted(self) -> int:
        position = len(self._operands)
        return self.hint.operands[position] if position < len(self.hint.operands) else ANY_OPERAND

    def offered(self) -> Value | None:
        """The hinted operand, without taking it."""
        return self.values.get(self._hinted())

    def _take(self, value: Value) -> Value:
        self._operands.append(value.id)
        if value.id in self.leaves and value not in self.pool and self.is_free(value):
            self.pool.insert(0, value)
        return value

    def record(self, operands: Iterable[int], choices: Choices) -> None:
        """Takes these, whatever they are: for a rule that has found out by running that they fit."""
        for value in operands:
            self._take(self.value(value))
        self._choices = dict(choices.items())

    def value(self, identifier: int) -> Value:
        """A value that an earlier version of the program had. An edit may have removed it."""
        if identifier not in self.values:
            raise Misfit
        return self.values[identifier]

    def is_free(self, value: Value) -> bool:
        """Whether any step may use it. Indices, divisors and the like must keep their values."""
        leaf = self.leaves.get(value.id)
        return leaf is None or (leaf.kind != "layer" and leaf.fill in FREE_FILLS)

    def pick(self, fits: Callable[[Value], Any], make: Callable[[], Value] | None, reuse: float) -> Value:
        """The hinted operand if it fits; else, with probability `reuse`, a recent value that does; else a new one."""
        data_sized = self.rule.data_sized

        def usable(value: Value) -> bool:
            return (data_sized or not value.data_sized) and fits(value)

        hinted = self.values.get(identifier := self._hinted())
        if hinted is not None and self.is_free(hinted) and usable(hinted):
            return self._take(hinted)
        refit = identifier in self.leaves
        if make is None or (not refit and self.rng.random() < reuse):
            candidates = filter(usable, reversed(self.pool))
            if latest := next(candidates, None):
                return self._take(latest if self.rng.random() < 0.6 else self.rng.choice([latest, *candidates]))
        for _ in range(8 if make else 0):
            if make and fits(value := make()):
                return self._take(value)
        raise Misfit

    def tensor(
        self,
        dtypes: Sequence[str] = dt.ALL,
        rank: int | tuple[int, int] = (0, MAX_RANK),
        where: Callable[[Value], Any] | None = None,
        static: Iterable[int] = (),
    ) -> Value:
        """A tensor operand. The dimensions in `static` have a fixed, positive size, as a weight needs."""
        low, high = (rank, rank) if isinstance(rank, int) else rank
        fixed = tuple(static)

        def fits(x: Value) -> Any:
            if x.scalar or x.dtype not in dtypes or not low <= len(x.shape) <= high:
                return False
            if fixed and not all(is_static(x.shape[d]) and x.shape[d] > 0 for d in fixed):
                return False
            return where is None or where(x)

        def make() -> Value:
            old = self.leaves.get(self._hinted())
            shape = list(old.type.shape or ()) if old and self.rng.random() < 0.7 else None
            if shape is None or not low <= len(shape) <= high:
                ranks = [r for r in (0, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4) if low <= r <= high] or [low]
                shape = [self.size() for _ in range(self.rng.choice(ranks))]
            for dim in fixed:
                shape[dim] = max(self.example(shape[dim]), 1)
            return self.fresh(tuple(shape), self.dtype(dtypes), 0.1)

        return self.pick(fits, make, 0.92)

    def shaped(
        self, shape: Shape, dtype: str, weight: float = 0.4, reuse: float = 0.5, where: Callable[[Value], Any] = bool
    ) -> Value:
        """An operand of exactly this type; a new one is a weight with probability `weight`."""
        return self.pick(
            lambda x: not x.scalar and x.shape == shape and x.dtype == dtype and where(x),
            lambda: self.fresh(shape, dtype, weight),
            reuse,
        )

    def partner(
        self, x: Value, dtypes: Sequence[str] | None = None, grows: bool = True, where: Callable[[Value], Any] = bool
    ) -> Value:
        """An operand that broadcasts with `x` (or only to it), mostly of the same dtype."""
        allowed = dtypes or (x.dtype,)

        def fits(y: Value) -> Any:
            shape = None if y.scalar or y.dtype not in allowed else sizes.broadcast(x.shape, y.shape)
            return shape is not None and (grows or shape == x.shape) and where(y)

        def make() -> Value:
            shape, roll = list(x.shape), self.rng.random()
            if roll < 0.08:
                shape = []
            elif roll < 0.25:
                shape = shape[self.rng.randint(0, len(shape)) :]
            elif roll < 0.4:
                shape = [size if self.rng.random() < 0.5 else 1 for size in shape]
            elif roll < 0.5 and grows:
                shape = [self.size() if size == 1 else size for size in [1] * (x.rank < 4) + shape]
            alike = x.dtype in allowed and self.rng.random() < 0.8
            shape = [1 if sizes.depends_on_data(size) else size for size in shape]
            return self.fresh(tuple(shape), x.dtype if alike else self.dtype(allowed), 0.4)

        return self.pick(fits, make, 0.5)

    def special(self, shape: Shape, dtype: str, fill: str | int, kind: str | None = None) -> Value:
        """An operand whose values matter, such as indices. Nothing ever writes to it."""
        old = self.leaves.get(self._hinted())
        if old and (old.type, old.fill) == (Type(shape, dtype), fill) and kind in (None, old.kind):
            return self._take(self.values[old.id])
        return self._take(self.fresh(shape, dtype, 0.5, fill, kind))

    def computed_indices(self, size: Size, where: Callable[[Value], Any]) -> Value | None:
        """Indices below `size` that the program has computed: the hinted ones, or sometimes the latest."""

        def fits(x: Value) -> Any:
            return x.limit is not None and is_static(room := sizes.normal(size - x.limit)) and room >= 0 and where(x)

        if hinted := self.offered():
            return self._take(hinted) if fits(hinted) else None
        latest = next(filter(fits, reversed(self.pool)), None)
        return self._take(latest) if latest and self.rng.random() < 0.7 else None

    def control(self, dtype: str) -> Value:
        """An input that sets the data-dependent symbol u<id>."""
        value = self.special(CONTROL_SHAPES[dtype], dtype, "control", "input")
        self.bindings.setdefault(f"u{value.id}", self.rng.choice(DOMAINS[dtype][2:6]))
        return value

    def layer(self, code: str, dtype: str) -> Value:
        """A submodule made by `code`; sometimes one that is already in use."""
        kind = Type((), dtype if dtype in dt.FLOATS else "float32")
        twins = [leaf for leaf in self.leaves.values() if (leaf.code, leaf.type) == (code, kind)]
        kept = [leaf for leaf in twins if leaf.id == self._hinted()]
        if kept or (twins and self.rng.random() < 0.3):
            return self._take(self.values[(kept or twins)[0].id])
        seed = self.rng.randrange(100)
        leaf = Leaf(self.new_id(), "layer", kind, seed, name=self._name(), code=code)
        return self._take(self.add_leaf(self._with_traits(leaf)))

    def trains(self, layer: Value) -> bool:
        return self.training != (traits.OTHER_MODE in self.leaves[layer.id].traits)

    def passes(self, odds: float = 0.2) -> bool:
        """Whether the caller passes one of the step's literals to `forward`."""
        if self.settings.tensor_inputs or self._choices.get(PASSED):
            return False
        drawn = self.quirks and self.hint.operation is UNAPPLIED and self.rng.random() < self.quirks * odds
        if drawn:
            self._choices[PASSED] = True
        return bool(drawn or self.hinted(PASSED))

    # Fresh leaves

    def new_id(self) -> int:
        self.next_id += 1
        return self.next_id - 1

    def size(self) -> Size:
        return self.rng.choice(self.size_pool)

    def dtype(self, among: Sequence[str] = dt.ALL) -> str:
        return weighted(self.rng, *_dtype_odds(tuple(among), self.settings.dtypes, self.favourite_dtype))

    def _name(self) -> str:
        return self.rng.choice(_AWKWARD_NAMES) if self.rng.random() < 0.12 else ""

    def fresh(
        self, shape: Shape, dtype: str, weight: float, fill: str | int = "normal", kind: str | None = None
    ) -> Value:
        rng, old = self.rng, self.leaves.get(self._hinted())
        static = all(map(is_static, shape))
        if (not static and any(map(sizes.depends_on_data, shape))) or self._too_large(shape):
            raise Misfit
        if kind is None:
            kind = old.kind if old and old.kind != "layer" else self.leaf_kind
            kind = kind or (weighted(rng, WEIGHT_KINDS, (5, 8, 10)) if rng.random() < weight else "input")
        if not static:
            kind = "input"
        if kind == "parameter" and dtype not in dt.FLOATS:
            kind = "buffer"
        if kind != "input" and fill == "normal" and rng.random() < 0.12:
            fill = rng.choice(FREE_FILLS)
        odd = fill == "normal" and rng.random() < self.odd_layouts * (1 if kind == "input" else 0.3)
        layout = rng.choice(LAYOUTS[1:] + LAYOUTS[1:2] if kind == "input" else LAYOUTS[1:2]) if odd else LAYOUTS[0]
        name, keyword = ("", rng.random() < 0.07) if kind == "input" else (self._name(), False)
        made = Type(shape, dtype), rng.choice(_SEEDS), fill, layout, name, keyword
        declared = "auto" if static else old.declared if old else self.declared
        return self.add_leaf(self._with_traits(Leaf(self.new_id(), kind, *made, declared=declared)))

    def _with_traits(self, leaf: Leaf) -> Leaf:
        """A leaf that takes another's place takes its traits too."""
        if old := self.leaves.get(self._hinted()):
            return replace(leaf, traits=old.traits) if old.traits else leaf
        if not self.quirks or self.rng.random() > self.quirks * (0.2 if leaf.kind == "input" else 1):
            return leaf
        options = traits.fitting(leaf)
        return replace(leaf, traits=tuple(self.rng.sample(options, min(self.rng.choice([1, 1, 2]), len(options)))))

    def _valid_traits(self, leaf: Leaf) -> Leaf:
        allowed, settings = set(traits.fitting(leaf)), self.settings
        if not (self.training or (settings.mutation and settings.randomness)):
            allowed.discard(traits.OTHER_MODE)
        return replace(leaf, traits=tuple(trait for trait in leaf.traits if trait in allowed))

    def add_leaf(self, leaf: Leaf) -> Value:
        origin = leaf = self._valid_traits(leaf) if leaf.traits else leaf
        if traits.ALIASED in leaf.traits:
            origin = next((x for x in self.leaves.values() if (x.traits, x.type) == (leaf.traits, leaf.type)), leaf)
            leaf = replace(leaf, layout=origin.layout, fill=origin.fill)
        if self.settings.contiguous and leaf.layout != LAYOUTS[0]:
            leaf = replace(leaf, layout=LAYOUTS[0])
        shape = leaf.type.shape or ()
        self.leaves[leaf.id] = leaf
        self.values[leaf.id] = value = Value(leaf.id, shape, leaf.type.dtype, origin.id)
        value.writable = leaf.kind in ("input", "buffer") and leaf.layout != "expanded" and self.is_free(value)
        value.contiguous = leaf.layout in ("contiguous", "offset")
        value.grad, value.constant = leaf.kind in ("parameter", "layer"), leaf.kind != "input"
        if traits.NEEDS_GRADIENT in leaf.traits:
            value.grad, value.writable = True, False
        return value

    # Results

    def _too_large(self, shape: Shape) -> bool:
        count = 1
        for size in shape:
            count *= (size if type(size) is int else self.example(size)) or 1
        return count > self.settings.max_elements or len(shape) > MAX_RANK

    def abandon(self, values: Sequence[Value]) -> None:
        """Makes dead code of the step that gave these."""
        self.abandoned.update(value.id for value in values)
        self.pool = [value for value in self.pool if value not in values]

    def undo(self) -> None:
        """Takes back the last step. If it wrote to a value, the builder stays as careful with that as if it had."""
        for value in self.steps.pop().ids:
            self.pool.remove(self.values.pop(value))

    def result_id(self) -> int:
        """The id that the step's first result will get."""
        return self.hint.results[0][0] if self.hint.results else self.next_id

    def emit(
        self,
        operation: Operation,
        *types: Type,
        view_of: Value | None = None,
        contiguous: bool | None = None,
        writable: bool = True,
        writes: Value | None = None,
        condition: str = "",
        effects: Effects | None = None,
        region: str = "",
    ) -> None:
        """Ends a rule. Unless told, a result is contiguous when it is no view and every operand is contiguous."""
        grad, constant, dense = False, True, True
        for operand in map(self.values.__getitem__, self._operands):
            grad, constant, dense = grad or operand.grad, constant and operand.constant, dense and operand.contiguous
        # Autograd refuses to use such views once their base has been written to with a gradient.
        if writes and writes.base in self.split and (grad or self.values[writes.base].grad):
            raise Misfit
        kinds = [kind if not kind.shape else Type(tuple(map(sizes.normal, kind.shape)), kind.dtype) for kind in types]
        for kind in kinds:
            if kind.shape and self._too_large(kind.shape):
                raise TooLarge
        scope = self.scope if self.hint.operation is UNAPPLIED else self.hint.scope
        scope = scope if region in scope else scopes.inside(scope, region)
        if "<" in scope:
            scope = self._suitable(scope, kinds, writes)
            if scopes.AUTOCAST in scope and self.rule.operator in scopes.LOWERED:
                kinds = [x._replace(dtype="bfloat16") if x.dtype in ("float32", "float16") else x for x in kinds]
            if scopes.NO_GRAD in scope and view_of:
                self.split.add(view_of.base)
        if contiguous is None:
            contiguous = view_of is None and dense
        # A view that can't be written to may show an element twice.
        indices = (view_of.limit, view_of.distinct and writable) if view_of and self.rule.family in _VIEWS else ()
        writable = writable and (view_of is None or view_of.writable)
        hinted, results = self.hint.results, []
        for position, kind in enumerate(kinds):
            value, shape = hinted[position][0] if position < len(hinted) else self.new_id(), kind.shape or ()
            base, data_sized = view_of.base if view_of else value, any(map(sizes.depends_on_data, shape))
            facts = writable, contiguous, grad, constant, data_sized, *indices
            self.values[value] = result = Value(value, shape, kind.dtype, base, kind.shape is None, kind.expr, *facts)
            self.pool.append(result)
            results.append((value, kind))
        record = tuple(results), tuple(self._operands), Choices(self._choices)
        done = writes.base if writes else None, condition, effects or self.rule.effects
        self.steps.append(Step(self.rule.name, operation, *record, scope, *done))
        if writes:
            self.note_write(writes, grad)

    def _suitable(self, scope: str, kinds: list[Type], writes: Value | None) -> str:
        """The scope, without the regions that the step can't be in."""
        name, is_plain = self.rule.operator, bool(kinds) and all(kind.shape is not None for kind in kinds)
        is_plain = is_plain and not (writes or self.rule.effects.data_dependent)
        updates_state = writes and writes.base in self.leaves and self.leaves[writes.base].kind == "buffer"
        is_known = (name in scopes.LOWERED or name in scopes.UNCAST) and "bfloat16" in self.settings.dtypes
        suits = {
            scopes.CHECKPOINT: is_plain,
            scopes.NO_GRAD: is_plain or updates_state,
            scopes.AUTOCAST: is_plain and (is_known or self.rule.kind is StepKind.IMPORTED),
        }
        return ".".join(part for part in scope.split(".") if suits.get(part, True))

    def note_indices(self, limit: Size, distinct: bool = False) -> None:
        """Says that the last result holds indices below `limit`."""
        result = self.values[self.steps[-1].ids[-1]]
        result.limit, result.distinct = limit, distinct

    def note_write(self, target: Value, grad: bool = False) -> None:
        for value in self.values.values():
            if value.base == target.base:
                value.constant, value.grad, value.limit = False, value.grad or grad, None
        # What was written to is the natural next operand: reading it is what shows the write.
        base = self.values[target.base]
        if base in self.pool:
            self.pool.remove(base)
            self.pool.append(base)
