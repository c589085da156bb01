"""Runs fxlab's systems on PyTorch's own samples of every operator and module, and prints what they get wrong.

    python -m tests.sweep                                    every system on every entry
    python -m tests.sweep shapes --only 'linalg|nn.LSTM'     one system on some entries

A system is a file `check_SYSTEM.py` in this folder. Its `check(case)` gets a `cases.Case` that runs in eager, and
yields a line of text for each fault. An exception that it lets out is a fault too.
"""

import argparse
import faulthandler
import importlib
import logging
import random
import re
import sys
import traceback
import warnings
from pathlib import Path

import torch

from tests.sweep.cases import entries

SYSTEMS = sorted(path.stem.removeprefix("check_") for path in Path(__file__).parent.glob("check_*.py"))


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("systems", nargs="*", help=f"any of {', '.join(SYSTEMS)}; all by default")
    parser.add_argument("--only", default="", help="a regular expression that an entry's name must contain")
    parser.add_argument("--entries", type=int, help="take this many operators and modules at random")
    parser.add_argument("--samples", type=int, default=12, help="take at most this many samples of each")
    parser.add_argument("--part", default="1/1", help="2/5 runs the second fifth")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="print each case's name, and tracebacks")
    options = parser.parse_args()
    if unknown := set(options.systems) - set(SYSTEMS):
        parser.error(f"no system is called {unknown.pop()}; choose from {', '.join(SYSTEMS)}")
    return options


def chosen_cases(options):
    available = entries()
    names = [name for name in available if re.search(options.only, name)]
    if options.entries is not None:
        names = sorted(random.Random(options.seed).sample(names, min(options.entries, len(names))))
    part, parts = map(int, options.part.split("/"))
    for name in names[part - 1 :: parts]:
        torch.manual_seed(options.seed)
        # Listed first, so that the checks' random draws don't change the samples.
        cases = list(available[name](options.samples, random.Random(f"{options.seed} {name}")))
        yield from (case for case in cases if case.runs())


def faults(check, case, verbose):
    try:
        yield from check(case)
    except Exception as error:
        yield traceback.format_exc() if verbose else f"{type(error).__name__}: {error}".splitlines()[0]


def main():
    options = parse_options()
    faulthandler.enable()
    torch.set_num_threads(1)
    logging.disable()  # fake tensors log each exception that they raise
    checks = {name: importlib.import_module(f"tests.sweep.check_{name}").check for name in options.systems or SYSTEMS}
    cases = found = 0
    warnings.showwarning = lambda *_: None  # importing the databases resets the filters
    for case in chosen_cases(options):
        cases += 1
        if options.verbose:
            print(case.name, flush=True)
        for system, check in checks.items():
            for fault in faults(check, case, options.verbose):
                found += 1
                print(f"{system}: {case.name}: {fault}", flush=True)
    print(f"{cases} cases, {found} faults")
    return 1 if found or not cases else 0


if __name__ == "__main__":
    sys.exit(main())
