"""The quick look at a rewrite. It can only say that nothing is amiss: any doubt is left to the ordinary trial."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import torch

from fxgen import Program
from fxgen.toolkit import Call, redrawn
from fxlab import timing
from fxlab.irs.direct import inputs_of
from fxlab.irs.lazy_code import latest_run
from fxlab.judge.case import Case, Role, Scheduled
from fxlab.judge.firing import Change
from fxlab.judge.verdict import Status, Stop
from fxlab.oracles.observation import Runnable
from fxlab.oracles.rounding.allowance import close
from fxlab.oracles.settings import put_back, settings_of_torch

_REGIMES = ("ties", "large", "tiny", "nan", "inf")
_SMALLEST_SIZES = (2, 0, *[2] * 10)  # for each draw of other sizes, of which the graph may admit few
_SEEDS = 4  # so few that most inputs have been built before
_MOST_REMEMBERED, _MOST_STALE = 50_000, 6


def doubt() -> Stop:
    return Stop(Status.FAILED)


@dataclass
class TrialHistory:
    """What the trials of one check have shown of its pass."""

    fires: dict[frozenset[str], bool] = field(default_factory=dict)  # by the operators that a watched run rewrote
    rewrites: set[int] = field(default_factory=set)
    stale: int = 0  # how often a quick trial has doubted a recorded shape

    def would_fire(self, rewritten: frozenset[str]) -> bool | None:
        """None if no watched run tells. A retrace changes many operators besides those of the rewrite."""
        if rewritten in self.fires:
            return self.fires[rewritten]
        return any(kind <= rewritten for kind, fired in self.fires.items() if fired and kind) or None

    def is_new(self, program: Program, changes: Sequence[Change]) -> bool:
        """It isn't from now on. A rewrite is the calls that came and went, among values of certain types."""
        if len(self.rewrites) > _MOST_REMEMBERED:
            self.rewrites.clear()
        kinds = frozenset([*program.types().values(), *((leaf.kind, leaf.layout) for leaf in program.leaves)])
        known = len(self.rewrites)
        self.rewrites.add(hash((kinds, *(change.calls for change in changes))))
        return len(self.rewrites) > known


def quick_calls(case: Case, is_new: bool, admits: Callable[[Call], bool]) -> list[Scheduled]:
    """For a program with no checks. A rewrite that has been judged is only tried in its new surroundings."""
    program, seed = case.program, 1 + case.seed % _SEEDS
    regimes = [regime for regime in _REGIMES if Call((), 0, regime).within(program).regime == regime]
    regimes = regimes if is_new else [regimes[case.seed % len(regimes)]]
    calls = [case.example, *(Scheduled(Call(program.bindings, seed, regime), Role.VALUES) for regime in regimes)]
    if program.bindings and "sizes" in case.oracles:
        rng = random.Random(case.seed)
        drawn = (Call(redrawn(program, rng, smallest), seed) for smallest in _SMALLEST_SIZES)
        other = (call for call in drawn if call.bindings != program.bindings and admits(call))
        calls += [Scheduled(call, Role.SIZES) for call in islice(other, 3 if is_new else 1)]
    return calls


def _is_stale(recorded: Any, real: Any) -> bool:
    if not (isinstance(recorded, torch.Tensor) and isinstance(real, torch.Tensor)):
        return False
    sizes = zip(recorded.shape, real.shape)
    return (recorded.dtype, recorded.dim()) != (real.dtype, real.dim()) or any(
        type(a) is int and a != b for a, b in sizes
    )


def check_metadata(history: TrialHistory) -> None:
    """Of the graph that ran last. Each doubt costs a whole trial, so a pass that is always careless gets only a few."""
    if history.stale < _MOST_STALE and any(_is_stale(node.meta.get("val"), x) for node, x in latest_run.items()):
        history.stale += 1
        raise doubt()


def _pairs(expected: Any, actual: Any, found: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """Adds the tensors of both sides, and raises if anything else differs."""
    if isinstance(expected, torch.Tensor):
        found.append((expected, actual))
    elif isinstance(expected, Mapping) and expected.keys() == actual.keys():
        for key, item in expected.items():
            _pairs(item, actual[key], found)
    elif isinstance(expected, tuple | list) and isinstance(actual, list if isinstance(expected, list) else tuple):
        for pair in zip(expected, actual, strict=True):
            _pairs(*pair, found)
    elif type(expected) is not type(actual) or expected != actual:
        raise doubt()
    return found


def _agree(expected: torch.Tensor, actual: torch.Tensor) -> bool:
    if expected.dtype is not actual.dtype or expected.shape != actual.shape:
        return False
    return torch.equal(expected, actual) or torch.allclose(expected, actual, 0, 0, True) or close(expected, actual)


def _sharing(tensors: Sequence[torch.Tensor]) -> list[int]:
    """For each, the first that has its memory."""
    places = [x.untyped_storage().data_ptr() if x.numel() else -at for at, x in enumerate(tensors)]
    return list(map(places.index, places))


def _outcome(function: Callable[..., Any], inputs: Sequence[Any], seed: int | None) -> Any:
    if seed is not None:
        torch.default_generator.manual_seed(seed)
    try:
        return function(*inputs)
    except Exception:
        return Exception


def _compare(case: Case, eager: Runnable, graph: Runnable, calls: Sequence[Scheduled], made: list[Scheduled]) -> None:
    program, earlier = case.program, list[tuple[Any, Any]]()
    draws = any(step.effects.draws for step in program.steps)
    for scheduled in calls:
        call, made[:] = scheduled.call, [scheduled]
        seed, given = call.draw_seed if draws else None, (inputs_of(program, call), inputs_of(program, call))
        expected, actual = _outcome(eager.call, given[0], seed), _outcome(graph.call, given[1], seed)
        if (
            expected is Exception
            and scheduled is not calls[0]
            and (actual is Exception or scheduled.role != Role.BREAKING)
        ):
            continue
        if expected is Exception or actual is Exception:
            raise doubt()
        outputs, inputs = _pairs(expected, actual, []), _pairs(*given, [])
        compared = outputs + [pair for pair in inputs if pair[0]._version or pair[1]._version]
        compared += [(slot.read(), graph.state[path].read()) for path, slot in eager.state.items()]
        if not all(_agree(*pair) for pair in compared):
            raise doubt()
        if "aliasing" in case.oracles and scheduled in calls[:2]:
            pairs = [*inputs, *earlier, *outputs]
            if _sharing([ours for ours, _ in pairs]) != _sharing([theirs for _, theirs in pairs]):
                raise doubt()
            earlier = outputs


def compare(case: Case, eager: Runnable, graph: Runnable, calls: Sequence[Scheduled], made: list[Scheduled]) -> None:
    """Raises `Stop` unless the graph plainly does what eager does. `made` is left holding the latest call."""
    settings = settings_of_torch()
    latest_run.clear()
    try:
        with timing.timed("runs"), timing.subject_at_work(), torch.no_grad():
            _compare(case, eager, graph, calls, made)
    except Exception as error:
        raise doubt() from error
    finally:
        changed = put_back(settings)
    if changed:
        raise doubt()
    made.clear()
