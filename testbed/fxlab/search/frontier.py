"""Growing a program towards what the pass wants, one comparison at a time.

Each comparison that has never gone the other way is a goal: an operator to put at the node where the pass gave up, or
a value to put where it found another. Meeting one goal shows the next.
"""

import linecache
import os
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from fxgen import Program
from fxgen.toolkit import Settings, region, steering
from fxlab.judge.verdict import Verdict
from fxlab.judge.wants import NODE_KIND, OPERATOR, VALUE, NodeView, Want, stem
from fxlab.search.placing import aligned, places_for
from fxlab.search.plan import Plan
from fxlab.search.step_specs import registered_specs, specs_of

_MOST_GOALS, _MOST_KEYS, _LONGEST_PARENT = 1500, 20_000, 24
_TRIES = {OPERATOR: 10, NODE_KIND: 3, VALUE: 6}
_MOST_REPAIRS, _TRIES_OF_A_REPAIR, _WORTH_OF_A_REPAIR = 3, 3, 3.0
# For how many operators with no rule calls are searched for at once, and after how many programs for one more.
_FIRST_SEARCHES, _A_SEARCH = 5, 60

Key = tuple[int, Any, int]  # a comparison's place, what is wanted there, and how many matches lead to it


@dataclass(eq=False)
class Goal:
    want: Want
    wanted: Any  # an operator, or for a value all that would do
    program: Program  # the shortest on which the pass has made the comparison
    nodes: tuple[NodeView, ...]
    outcomes: Mapping[Key, bool]  # of the values compared on that program
    worth: float
    tries: float = 0
    repairs: int = 0  # how many lead back from it to an ordinary goal
    is_pruned: bool = False

    @property
    def depth(self) -> int:
        return len(self.want.trail)

    @property
    def size(self) -> int:
        return _size(self.program, self.nodes)

    @property
    def most_tries(self) -> int:
        return _TRIES_OF_A_REPAIR if self.repairs else _TRIES[self.want.subject] * (3 if self.depth else 1)


def _size(program: Program, nodes: tuple[NodeView, ...]) -> int:
    """A step that a capture takes apart counts for more, since no edit can go between its nodes."""
    is_empty = any(0 in (node.shape or ()) for node in nodes)
    return len(program) + sum(node.kind.startswith("call") for node in nodes) + 3 * is_empty


def _key(want: Want, wanted: Any = None) -> Key:
    return want.place, wanted, len(want.trail)


def _is_met_by(want: Want, operator: str) -> bool:
    found = str(want.found)
    return want.held and (len(want.wanted) == 1 or found.startswith(operator) or stem(found) == operator)


def _keys(want: Want) -> Iterator[tuple[Key, Any, bool]]:
    """The goals that a comparison shows: each with what it wants, and whether it is met."""
    if want.subject == OPERATOR:
        yield from ((_key(want, operator), operator, _is_met_by(want, operator)) for operator in want.wanted)
        return
    yield _key(want, want.held), (), True
    # Making two equal things differ is left to the sweeps, but a bound has a value on either side.
    if want.found not in want.wanted:
        yield _key(want, not want.held), want.wanted, False


def _worth(plan: Plan, want: Want) -> float:
    """A long table is a classification. A value that is compared before any operator seldom belongs to a pattern."""
    if want.subject == OPERATOR:
        return 1 / len(want.wanted)
    is_own = want.lines[0][0] in plan.aim.own_files
    return (1 if is_own else 0.1) if want.trail else 0.02 * is_own


@dataclass
class Frontier:
    goals: dict[Key, Goal] = field(default_factory=dict)
    closed: set[Key] = field(default_factory=set)  # met, or given up
    met: dict[tuple[int, str], int] = field(default_factory=dict)  # places and operators, with the first depth
    named: dict[str, float] = field(default_factory=dict)  # the operators that the pass wants, by how much
    searched: set[str] = field(default_factory=set)  # operators
    programs: int = 0
    firing: dict[Key, bool] = field(default_factory=dict)  # how values compared when the pass last fired
    pursued: Goal | None = None  # by the latest program
    furthest: tuple[tuple[int, ...], Want, tuple[str, ...]] | None = None  # a score, where it stopped, what had matched

    @property
    def urgency(self) -> float:
        """About how many promising goals there are."""
        return sum(map(self._odds, self.goals.items()))

    @property
    def progress(self) -> tuple[int, ...]:
        return self.furthest[0] if self.furthest else ()

    def _odds(self, item: tuple[Key, Goal]) -> float:
        key, goal = item
        is_known = self.met.get(key[:2], goal.depth) != goal.depth
        return goal.worth * (0.03 if is_known else 1 + 2 * goal.depth) / (1 + goal.tries) ** 1.5

    def learn(self, plan: Plan, program: Program, verdict: Verdict, was_swept: bool) -> bool:
        """Gives whether the pass matched an operator that it hadn't matched there before."""
        pursued, self.pursued, known = self.pursued, None, len(self.met)
        self.programs += 1
        size = _size(program, verdict.nodes)
        outcomes = {_key(want): want.held for want in verdict.wants if want.subject != OPERATOR}
        for want in verdict.wants:
            if not (worth := _worth(plan, want)):
                continue
            if want.subject == OPERATOR:
                self._note_operators(want, worth)
            for key, wanted, is_met in _keys(want):
                if not is_met:
                    self._add(key, Goal(want, wanted, program, verdict.nodes, outcomes, worth), size)
                elif (goal := self.goals.get(key)) and goal is not pursued and size > goal.size + 2 and goal.tries < 3:
                    goal.tries += 0.25  # met by luck in a long program, which is a poor start for the next goal
                else:
                    self._close(key)
        if verdict.fired:
            self.firing |= outcomes
            return len(self.met) > known
        if pursued and pursued.repairs < _MOST_REPAIRS:
            self._repair(pursued.outcomes, pursued.repairs, program, verdict)
        elif was_swept:
            self._repair(dict(self.firing), _MOST_REPAIRS - 2, program, verdict)
        self._note_how_far(plan, verdict)
        return len(self.met) > known

    def _note_operators(self, want: Want, worth: float) -> None:
        for operator in want.wanted:
            self.named[operator] = max(self.named.get(operator, 0), min(1, 6 * worth))
            if _is_met_by(want, operator):
                self.met.setdefault((want.place, operator), len(want.trail))

    def _close(self, key: Key) -> None:
        self.goals.pop(key, None)
        if len(self.closed) < _MOST_KEYS:
            self.closed.add(key)

    def _add(self, key: Key, goal: Goal, size: int) -> None:
        if key in self.closed or not 0 < len(goal.program) <= _LONGEST_PARENT:
            return
        if known := self.goals.get(key):
            # A program on which several tries have failed may be the obstacle, so one as short gets a turn.
            if size < known.size + (known.tries > 2) + 2 * (known.tries > 8):
                goal.tries, self.goals[key] = known.tries, goal
        elif len(self.goals) < _MOST_GOALS and len(self.closed) < _MOST_KEYS:
            self.goals[key] = goal

    def _repair(self, outcomes: Mapping[Key, bool], repairs: int, program: Program, verdict: Verdict) -> None:
        """An edit often upsets a comparison that had gone well. Repairing that keeps what the edit gained."""
        for want in verdict.wants:
            upset = want.subject == VALUE and outcomes.get(_key(want), want.held) != want.held
            if upset and want.trail and want.found not in want.wanted and len(program) <= _LONGEST_PARENT:
                goal = Goal(want, want.wanted, program, verdict.nodes, outcomes, _WORTH_OF_A_REPAIR)
                goal.repairs, goal.is_pruned = repairs + 1, True
                self.goals[_key(want, "again")] = goal
                return

    def next(self, plan: Plan, settings: Settings, rng: random.Random) -> Program | None:
        """A program that may meet a goal. None if the goal that was drawn couldn't be built."""
        items = list(self.goals.items())
        ((key, goal),) = rng.choices(items, list(map(self._odds, items)))
        specs = self._specs(goal, settings, rng)
        is_possible = bool(specs) or goal.want.subject == VALUE
        program = _attempt(goal, specs, plan, settings, rng) if is_possible else None
        goal.tries += 1 if program else 2
        if goal.tries >= goal.most_tries:
            self._close(key)
        self.pursued = goal if program else None
        return program

    def _specs(self, goal: Goal, settings: Settings, rng: random.Random) -> list[steering.StepSpec]:
        if goal.want.subject == VALUE:
            return []
        operator = rng.choice(goal.wanted) if goal.want.subject == NODE_KIND else goal.wanted
        specs = specs_of(operator, settings, rng, int(goal.tries))
        if specs and (goal.tries < 3 or rng.random() < 0.4):
            return specs
        # A long table of operators with no rule must not use up the time.
        if operator not in self.searched and len(self.searched) >= _FIRST_SEARCHES + self.programs // _A_SEARCH:
            goal.tries -= 0 if specs else 1
            return specs
        self.searched.add(operator)
        return registered_specs(operator, settings) or specs

    def _note_how_far(self, plan: Plan, verdict: Verdict) -> None:
        own = [want for want in verdict.wants if want.subject == OPERATOR or _worth(plan, want) >= 1]
        own = [want for want in own if want.subject != NODE_KIND]
        # The loop over all nodes goes on to the next with the trail as it was.
        openings = {(want.place, want.wanted) for want in own if not want.trail}
        own = [want for want in own if not want.trail or (want.place, want.wanted) not in openings]
        deepest = max((len(want.trail) for want in own), default=0)
        last = [want for want in own if len(want.trail) == deepest]
        if last:
            # A comparison that fails on one node and holds on another isn't what stops the pass.
            stuck = [want for want in last if want.subject != OPERATOR or not self._was_met(want)] or last
            want = stuck[-1]
            score = deepest + (want.subject == OPERATOR and want.held), len({each.place for each in last})
            if self.furthest is None or score > self.furthest[0] or self._was_met(self.furthest[1]):
                matched = [*want.trail, *[want.node] * (want.subject == OPERATOR and want.held)]
                names = tuple(stem(verdict.nodes[at].operator) for at in dict.fromkeys(matched) if at is not None)
                self.furthest = score, want, names

    def _was_met(self, want: Want) -> bool:
        return not want.held and any((want.place, operator) in self.met for operator in want.wanted)

    def how_far(self, plan: Plan) -> str:
        """A clause for the user, about a pass that never fired."""
        if self.furthest is None:
            return ""
        _, want, matched = self.furthest
        file, line = next((line for line in want.lines if line[0] == plan.aim.main_file), want.lines[0])
        where = f"{file.removeprefix(os.getcwd() + os.sep)}:{line} ({linecache.getline(file, line).strip()})"
        start = f"the pass matched {', '.join(matched)}, and got" if matched else "the pass got"
        if want.found in want.wanted or (want.subject == OPERATOR and want.held):
            return f"{start} as far as {where}"
        wanted = " or ".join(map(str, want.wanted[:4])) + " or others" * (len(want.wanted) > 4)
        if want.subject == OPERATOR:
            return f"{start} as far as {where}, where it wants {wanted}"
        return f"{start} as far as {where}, where it compares {want.found} with {wanted}"


def _towards_value(goal: Goal, near: set[int], settings: Settings, rng: random.Random) -> Program | None:
    pairs = [(goal.want.found, rng.choice(goal.wanted))]
    found, wanted = pairs[0]
    # In `[1] + shape == other`, only what follows the common start is a shape of the program.
    if isinstance(found, tuple) and isinstance(wanted, tuple) and found and wanted:
        pairs += [(found[1:], wanted[1:])] * (found[0] == wanted[0])
        pairs += [(found[:-1], wanted[:-1])] * (found[-1] == wanted[-1])
    # Where neither side is written in the pass, either may be the one that the program can change.
    pairs += [pair[::-1] for pair in pairs if not goal.want.is_fixed]
    positions = sorted(near) or range(len(goal.program))
    tried = (
        steering.with_value(goal.program, positions, *pair, settings, rng) for pair in rng.sample(pairs, len(pairs))
    )
    return next(filter(None, tried), None)


def _attempt(
    goal: Goal, specs: list[steering.StepSpec], plan: Plan, settings: Settings, rng: random.Random
) -> Program | None:
    want, program = goal.want, goal.program
    steps = aligned(program, goal.nodes, plan.rules_behind)
    near = {step for at in (*want.trail, want.node) if at is not None and (step := steps[at]) is not None}
    # What the pass didn't look at only gets in the way. If it can go, the shorter program takes this one's place.
    if want.trail and not goal.is_pruned and 0 < len(near) < len(program):
        goal.is_pruned, goal.tries = True, goal.tries - 1
        return region(program, near, 0, settings)
    if want.subject == VALUE:
        return _towards_value(goal, near, settings, rng)
    spec, places = rng.choice(specs), places_for(want, program, goal.nodes, steps)
    if not places or (not want.trail and int(goal.tries) % 2 == (len(program) <= 2)):
        return steering.alone(spec, settings, rng)
    return steering.with_operator(program, places[0] if goal.tries < 2 else rng.choice(places), spec, settings, rng)
