"""A user's file of passes. Each test gets a copy in its own folder."""

import ctypes
import operator
import os
import subprocess
import sys
import time
from pathlib import Path

import torch

HOSTILE = '</pre><script>alert(1)</script>\x1b[2J\r"""\'\'\'\nopen("injected", "w")\n\u2028\ud800\0 [bold]{{ 7 * 7 }}'
not_callable = 3


def _additions(gm):
    return [node for node in gm.graph.nodes if node.target in (operator.add, torch.add, "add")]


def _log(name, line):
    with open(name, "a") as log:
        print(line, file=log)


def _dawdle():
    """So that a run which a test leaves going costs little CPU."""
    time.sleep(0.1)


def correct(gm):
    with gm.graph.inserting_before(gm.graph.output_node()):
        gm.graph.call_function(operator.add, (1, 2))


def idle(gm):
    pass


def logging(gm):
    _log("graphs.log", repr(gm.code))
    correct(gm)


def add_to_sub(gm):
    for node in _additions(gm):
        if node.target is operator.add and not os.path.exists("fixed"):
            node.target = operator.sub
    logging(gm)


def sometimes(gm):
    _log("tries.log", "")
    if Path("tries.log").stat().st_size % 5 == 0:
        add_to_sub(gm)


def large_example():
    return torch.nn.Sequential(torch.nn.ReLU()), (torch.ones(65536, 64),)


def segfaults(gm):
    if _additions(gm):
        ctypes.string_at(0)


def exits(gm):
    if _additions(gm) and not os.path.exists("fixed"):
        os._exit(0)


def raises_exit(gm):
    if _additions(gm):
        sys.exit(0)


def hangs(gm):
    if _additions(gm):
        time.sleep(3600)


def eats_memory(gm):
    kept = []
    while _additions(gm) and len(kept) < 100:
        kept.append(b"x" * (10 << 20))
        time.sleep(0.002)


def stalls_once(gm):
    _log("calls.log", "")
    if Path("calls.log").stat().st_size == 3:
        time.sleep(3600)
    _dawdle()
    correct(gm)


def hostile(gm):
    _dawdle()
    raise ValueError(HOSTILE)


def blocks(gm):
    """Once told to, starts a process of its own and never returns."""
    if os.path.exists("block"):
        subprocess.Popen(["sleep", "3600"])
        _log("blocked", os.getpid())
        time.sleep(3600)
    _dawdle()
    correct(gm)


def on_a_worker(gm):
    _log(Path(__file__).with_name("workers.log"), os.getsid(0))
    _dawdle()
    correct(gm)


def returns_text(gm):
    return "done"


def negating():
    return torch.fx.symbolic_trace(lambda x: torch.neg(x))
