"""Programs a second on a host's IR, against a plain loop that captures each program and runs the pass on it.

python -m benchmarks.host_speed [--seconds 20] [STAGE, inductor, or MODULE:NAME of an ExecuTorch pass]...
"""

import argparse
import resource
import time
from contextlib import suppress
from dataclasses import replace
from unittest import mock

import torch
from torch._inductor.pattern_matcher import CallFunction, KeywordArg, PatternMatcherPass, register_graph_pattern

from fxgen.grow.dice import Dice
from fxgen.grow.generation import random_program
from fxgen.mutations.rebuilding import side_by_side
from fxlab.irs.ir import dims_of, flat
from fxlab.judge.applying import apply
from fxlab.judge.trial import quiet
from fxlab.scripts.harness import backpropagate
from fxlab.search.loop import Search, new_memory
from fxlab.search.options import CheckOptions
from fxlab.search.plan import make_plan
from fxlab.timing import old_objects_frozen

aten = torch.ops.aten
STAGES = ("pre-grad", "joint", "post-grad", "backward")

patterns = PatternMatcherPass()


def cancel_negations(match, x):
    node = match.output_node()
    node.target, node.args = aten.clone.default if "val" in node.meta else torch.clone, (x,)


for neg in (aten.neg.default, torch.neg):
    register_graph_pattern(CallFunction(neg, CallFunction(neg, KeywordArg("x"))), pass_dict=patterns)(cancel_negations)


def cpu_seconds():
    """With those of the C++ compiler."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def rate(step, count, seconds):
    """Programs a CPU second."""
    start, before = cpu_seconds(), count()
    while cpu_seconds() - start < seconds:
        step()
    return (count() - before) / (cpu_seconds() - start)


class PlainLoop:
    """It compares nothing, and compiles for training only where the stage needs that."""

    def __init__(self, plan, backend):
        self.plan, self.backend, self.count = plan, backend, 0

    def step(self):
        ir, rng = self.plan.irs[0], Dice(self.count)
        program = random_program(self.plan.settings, rng, self.plan.aim.focus, rng.randint(1, 4))
        example, training = program.example(), "gradients" in ir.also
        for x in flat(example):
            x.requires_grad_(training and x.is_floating_point())
        with quiet(), suppress(Exception), torch.set_grad_enabled(training):
            result = ir.route(program.module(), self.backend, dims_of(program))(*example.args, **example.kwargs)
            backpropagate(result, example)
        self.count += 1


class PlainExportLoop(PlainLoop):
    def step(self):
        ir, rng = self.plan.irs[0], Dice(self.count)
        program = random_program(self.plan.settings, rng, self.plan.aim.focus, rng.randint(1, 4))
        with quiet(), suppress(Exception):
            apply(self.plan.subject.forms[0], ir.route(program.module(), *program.example(), None), ())
        self.count += 1


def apply_patterns(gm, inputs):
    patterns.apply(gm.graph)
    return gm


def default_inductor(gm, inputs):
    from torch._inductor.compile_fx import compile_fx

    return compile_fx(gm, inputs, config_patches={"fallback_random": True, "emulate_precision_casts": True})


def plain_loop(name, seed):
    if name in STAGES:
        return PlainLoop(make_plan(patterns, CheckOptions(ir=name, seed=seed)), apply_patterns)
    plan = make_plan(name, CheckOptions(seed=seed))
    # Kept captures would make a second run look faster than a first.
    plan.irs = tuple(replace(ir, cache=None) for ir in plan.irs)
    return PlainLoop(plan, default_inductor) if name == "inductor" else PlainExportLoop(plan, None)


class Sharing:
    """Counts the programs that are put beside another, and so are judged without a capture of their own."""

    count = 0

    def __call__(self, programs, settings, rng):
        length = len(programs[0])
        for program in programs[1:]:
            if length + len(program) <= settings.max_ops:
                length, self.count = length + len(program), self.count + 1
        return side_by_side(programs, settings, rng)


def measure(name, seconds, seed):
    plain = plain_loop(name, seed)
    search = Search(plain.plan, new_memory(plain.plan))
    # The first compilation loads Inductor's patterns and builds its headers.
    for _ in range(2):
        plain.step()
        search.step()
    result = search.result
    theirs = rate(plain.step, lambda: plain.count, seconds / 2)
    with mock.patch("fxlab.search.scheduler.side_by_side", sharing := Sharing()):
        ours = rate(search.step, lambda: result.tried + sharing.count + result.sketched, seconds)
    counts = f"{result.tried} captures, {sharing.count} more programs in those, {result.sketched} sketches"
    print(f"{name}: {ours:.2f} programs a second against {theirs:.2f}: {ours / theirs:.1f}x ({counts})", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=STAGES)
    parser.add_argument("--seconds", type=float, default=20, help="of CPU for the search; the plain loop gets half")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in options.names:
        with old_objects_frozen():
            measure(name, options.seconds, options.seed)
