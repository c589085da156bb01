"""How fast a check is, in this checkout and in another, such as that of a release.

    python -m benchmarks.check_speed OTHER_CHECKOUT [--seconds 5] [--part failure] [--tuning]

Each check runs in a fork of its own, and times are CPU seconds, with those of its child processes. A *rewrite* is the
steps that the pass rewrote, with their arguments, the types and layouts of their operands, and how often each is used.
This file runs under both checkouts, so it uses only what they share.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from functools import partial
from inspect import signature
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

_EDGE = (
    "executorch.backends.transforms.fuse_view_copy:FuseViewCopyTransform",
    "executorch.backends.transforms.remove_clone_ops:RemoveCloneOpsTransform",
    "executorch.backends.transforms.addmm_mm_to_linear:AddmmToLinearTransform",
    "executorch.backends.transforms.view_copy_to_squeeze_unsqueeze:ViewCopyToSqueezeUnsqueezePass",
    "executorch.backends.transforms.mean_to_sum_div:MeanToSumDiv",
    "executorch.backends.transforms.rank_0_to_rank_1:Rank0ToRank1Pass",
    "executorch.backends.xnnpack._passes.fuse_activation_pass:FuseActivationPass",
    "executorch.backends.xnnpack._passes.convert_to_linear:ConvertToLinearPass",
)
_SYSTEMS = ("fxlab-fold", "fxlab-shapes-symbolic", "fxlab-asserts")
PARTS = ("failure", "fx", "export", "post-grad", "edge", "symbolic", "systems")


def cpu_seconds():
    import psutil

    return sum(os.times()[:4]) + sum(sum(child.cpu_times()[:4]) for child in psutil.Process().children())


def rewrite_in(program, verdict):
    names = [name.removesuffix("_copy").strip("_").lower() for name in verdict.rewritten]
    steps = [step for step in program.steps if any(name in f"{step.op} {step.code}".lower() for name in names)]
    types, uses, leaves, numbers = program.types(), program.uses(), {leaf.id: leaf for leaf in program.leaves}, {}

    def operand(match):
        leaf = leaves.get(value := int(match[1]))
        return str(
            (numbers.setdefault(value, len(numbers)), types[value], leaf and (leaf.kind, leaf.layout, leaf.code))
        )

    return tuple((re.sub(r"\$(\d+)", operand, step.code), *map(uses.get, step.ids)) for step in steps or program.steps)


def seconds_to_fail(subject, **options):
    import fxlab

    start = cpu_seconds()
    try:
        fxlab.check_pass(subject, seed=0, budget=12, **options)
    except fxlab.Counterexample as error:
        return None if error.result.findings[0].caveat else cpu_seconds() - start
    return None


def rate(count, seconds, subject, **options):
    """Of what `count` finds among the judged programs with their verdicts, after a check that warms torch up."""
    import fxlab
    from fxlab.subjects.subject import Subject

    judged, judge = [], Subject.judge

    def noting(self, case):
        if (verdict := judge(self, case)).status.name == "PASSED" and not case.shrinking:
            judged.append((case.program, verdict))
        return verdict

    for budget, seed in (0.3, 1), (seconds, 0):
        judged.clear()
        start = time.process_time()
        with mock.patch.object(Subject, "judge", noting), suppress(fxlab.Counterexample, fxlab.NeverFired):
            fxlab.check_pass(subject, seed=seed, budget=budget, **options)
        spent = time.process_time() - start
    return count(judged) / spent


def rewrites(judged):
    return len({rewrite_in(program, verdict) for program, verdict in judged if verdict.fired})


def symbolic_programs(judged):
    from fxlab.irs.ir import is_symbolic

    return len({program for program, _ in judged if is_symbolic(program)})


def checks(part, seconds, tuning):
    """By name. The passes at odd places in each list are set aside: nothing was tuned on them."""
    from benchmarks.power.catalogue import MUTANTS

    def on(*irs, most):
        some = [mutant for mutant in MUTANTS if mutant.ir in irs][not tuning :: 2]
        return some[::-1][:: max(len(some) // most, 1)][:most]

    counting = partial(partial, rate, symbolic_programs if part == "symbolic" else rewrites, seconds)
    if part == "failure":
        return {each.name: partial(seconds_to_fail, each.faulty, ir=each.ir) for each in on("fx", "export", most=11)}
    if part == "edge":
        return {name.partition(":")[2]: counting(name) for name in _EDGE[not tuning :: 2]}
    if part == "post-grad":
        on_graphs = [each for each in on("aten", "core", most=9) if "ExportedProgram" not in str(signature(each.twin))]
        return {each.name: counting(each.twin, ir=part) for each in on_graphs}
    ir = "export" if part == "symbolic" else part
    return {each.name: counting(each.twin, ir=ir) for each in on(ir, most=4)}


def report(part, name, check, folder):
    """With no stored finding, and none of the captures that are kept on disk."""
    os.environ["FXLAB_DIR"] = folder
    for module in filter(None, map(sys.modules.get, ("fxlab.irs.cache", "fxlab.irs.shelf"))):
        module.user_cache_path = partial(Path, folder)
    print(json.dumps([part, name, check()]), flush=True)


def measure(parts, seconds, tuning):
    import torch

    import fxlab

    assert fxlab.check_pass
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    for part in parts:
        for name, check in checks(part, seconds, tuning).items():
            with tempfile.TemporaryDirectory() as folder:
                (process := get_context("fork").Process(target=report, args=(part, name, check, folder))).start()
                process.join()


def output_of(checkout, *arguments):
    path = os.pathsep.join(str(Path(checkout, folder).absolute()) for folder in ("testbed", "generators", ""))
    command, environment = [sys.executable, "-P", *arguments], os.environ | {"PYTHONPATH": path}
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def figures_of(checkout, arguments):
    lines = output_of(checkout, __file__, "-", *arguments).splitlines()
    return {(part, name): figure for part, name, figure in (json.loads(line) for line in lines if line[:2] == '["')}


def show_default_check(checkout):
    with tempfile.TemporaryDirectory() as folder:
        output_of(checkout, "-m", "fxlab.cli", "check", "--out", folder)
        report = json.loads(Path(folder, "report.json").read_text())
    print(f"systems: {checkout} took {report['run']['elapsed']:.0f} s")
    for row in (row for row in report["subjects"] if row["subject"] in _SYSTEMS):
        quick = row.get("fired_on_sketches", f"at most {row['sketched']}")
        print(
            f"systems: {row['subject']}: {row['fired']} firings in whole trials, and {quick} in screening", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", help="the checkout to compare with")
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--part", action="append", choices=PARTS)
    parser.add_argument("--tuning", action="store_true", help="use the passes that aren't set aside")
    options = parser.parse_args()
    if options.other == "-":
        return measure(options.part or PARTS, options.seconds, options.tuning)
    checkouts = options.other, Path(__file__).parents[1]
    for part in options.part or PARTS:
        if part == "systems":
            list(map(show_default_check, checkouts))
            continue
        arguments = ["--part", part, "--seconds", str(options.seconds), *["--tuning"] * options.tuning]
        theirs, ours = (figures_of(checkout, arguments) for checkout in checkouts)
        pairs = {key: (ours.get(key), figure) for key, figure in theirs.items()}
        for (_, name), (new, old) in pairs.items():
            print(f"{part}: {name}: {new and round(new, 2)} against {old and round(old, 2)}")
        gains = [old / new if part == "failure" else new / old for new, old in pairs.values() if new and old]
        print(f"{part}: {statistics.median(gains or [0]):.1f} times as fast at the median of {len(gains)}", flush=True)
    return None


if __name__ == "__main__":
    main()
