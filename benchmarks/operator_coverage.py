"""Counts the operators of OpInfo, and the core ATen overloads, that default programs hold.

    python -m benchmarks.operator_coverage [--without-opinfo] [--skip-core]

Each rule of the default table, and each operator that it draws from OpInfo, is asked for small programs.
An operator of OpInfo counts if a program that calls it runs in eager mode. A core overload counts if it is in a graph
that `torch.export` gives for such a program, before or after `run_decompositions`.
"""

import argparse
import logging
import random
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from fxgen import Program
from fxgen.grow.builder import Builder, Misfit
from fxgen.grow.generation import assemble, unused
from fxgen.grow.settings import Settings
from fxgen.ops import TABLE, opinfo
from fxgen.program.calls import dynamic_dims
from fxgen.program.running import plain_cond
from fxgen.program.sizes import symbol
from fxgen.strategies import make_settings

_SEEDS_A_RULE, _SEEDS_AN_ENTRY = 16, 3
_PROGRAMS_A_ROUND, _PROGRAMS_A_CAPTURE = (1, 3, 8, 24), 16


class _Calls(TorchDispatchMode):
    """The overloads that a program runs. This only decides which to export."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: set[str] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.seen.add(str(func))
        return func(*args, **(kwargs or {}))


def _program(settings: Settings, name: str, seed: int, **choices: Any) -> Program | None:
    b = Builder(settings, random.Random(seed), {"s0": 3}, training=seed % 4 == 3)
    b.favourite_dtype = "float32"
    try:
        if settings.rules[name].family in ("size", "sized", "data"):  # most of these need a number to work on
            b.apply("size", b.fresh((symbol("s0"), 2), "float32", 0, kind="input"))
        results = b.apply(name, **choices)
        if results and results[0].scalar:  # a number that nothing uses is dropped from the graph
            b.apply("scale_by_size", results[0])
    except Misfit:
        return None
    return assemble(b, unused(b), "tuple")


def _programs(with_opinfo: bool) -> Iterator[tuple[str, Program]]:
    """Programs, each with the name of its rule or of its entry in OpInfo."""
    settings = make_settings()
    asks = [(name, name, seed, {}) for name in settings.rules if name != opinfo.RULE for seed in range(_SEEDS_A_RULE)]
    for entry in opinfo.catalogue() if with_opinfo else ():
        asks += [(entry, opinfo.RULE, seed, {"operator": entry, "call": seed}) for seed in range(_SEEDS_AN_ENTRY)]
    for label, name, seed, choices in asks:
        if program := _program(settings, name, seed, **choices):
            yield label, program


def _run(program: Program) -> set[str]:
    module, (args, kwargs) = program.module(), program.example()
    with plain_cond(), _Calls() as calls:
        module(*args, **kwargs)
    return calls.seen


def _targets(exported: torch.export.ExportedProgram) -> set[str]:
    return {str(node.target) for node in exported.graph.nodes}


class _Together(torch.nn.Module):
    """Several programs in one capture, which has a high fixed cost."""

    def __init__(self, programs: list[Program]) -> None:
        super().__init__()
        self.parts = torch.nn.ModuleList(program.module() for program in programs)

    def forward(self, inputs: list[list[torch.Tensor]]) -> list[Any]:
        return [part(*args) for part, args in zip(self.parts, inputs)]


def _exported_targets(programs: list[Program]) -> set[str]:
    """Those before and after decompositions. A program that can't be exported gives none."""
    inputs = [[*args, *kwargs.values()] for args, kwargs in (program.example() for program in programs)]
    shapes = [[dict.fromkeys(dims, torch.export.Dim.AUTO) for dims in dynamic_dims(each)] for each in programs]
    try:
        exported = torch.export.export(_Together(programs), (inputs,), dynamic_shapes=(shapes,))
        return _targets(exported) | _targets(exported.run_decompositions())
    except Exception:
        if len(programs) == 1:
            return set()
    return _exported_targets(programs[::2]) | _exported_targets(programs[1::2])


def _core_overloads() -> set[str]:
    names = {name[6:].partition(".")[0] for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")}
    packets = [getattr(torch.ops.aten, name) for name in names]
    overloads = [getattr(packet, name) for packet in packets for name in packet.overloads()]
    return {str(overload) for overload in overloads if torch.Tag.core in overload.tags}


def _report(title: str, every: set[str], reached: set[str]) -> None:
    print(f"{title}: {len(every & reached)} of {len(every)}. Missing: {' '.join(sorted(every - reached))}", flush=True)


def _may_give(overload: str, label: str, calls: set[str]) -> bool:
    stem = overload.split(".")[1].strip("_").removeprefix("sym_")
    names = [label.rpartition(".")[2], *(TABLE[label].aka if label in TABLE else ())]
    by_name = label == overload or stem in [name.strip("_") for name in names]
    return by_name or overload in calls or (stem == "copy" and label == "copy_")


def _count_core(ran: list[tuple[str, Program, set[str]]]) -> None:
    """For each overload that hasn't been seen yet, exports a few of the programs that may give it."""
    core, rng = _core_overloads(), random.Random(0)
    reached: set[str] = set()
    for count in _PROGRAMS_A_ROUND:
        chosen: list[Program] = []
        for overload in sorted(core - reached):
            direct = [program for label, program, _ in ran if label == overload] if count == 1 else []
            likely = direct or [program for label, program, calls in ran if _may_give(overload, label, calls)]
            chosen += rng.sample(likely, min(count, len(likely)))
        for start in range(0, len(chosen), _PROGRAMS_A_CAPTURE):
            reached |= _exported_targets(chosen[start : start + _PROGRAMS_A_CAPTURE])
    _report("Core ATen overloads", core, reached)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--without-opinfo", action="store_true", help="count only what has a rule of its own")
    parser.add_argument("--skip-core", action="store_true", help="export nothing")
    options = parser.parse_args()
    from torch.testing._internal.common_methods_invocations import op_db

    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    ran = [(label, program, _run(program)) for label, program in _programs(not options.without_opinfo)]
    labels, names = {label for label, _, _ in ran}, {info.name for info in op_db}
    _report("OpInfo operators", names, {name for name in names if {name, name.removeprefix("nn.functional.")} & labels})
    if not options.skip_core:
        _count_core(ran)


if __name__ == "__main__":
    main()
