"""A search that ends at its first new failure, in a process of its own."""

import io
import multiprocessing
import random
import time
from contextlib import redirect_stderr, redirect_stdout

from benchmarks.checking import load_before_forking
from fxgen.grow.generation import random_program
from fxgen.strategies import make_settings
from fxlab import timing
from fxlab.irs.table import as_ir
from fxlab.search.loop import Search
from fxlab.search.options import CheckOptions
from fxlab.search.plan import make_plan

_ENOUGH = 30  # programs
_GRACE = 30  # seconds past the budget, after which the subject is taken to hang


class _Caught(BaseException):
    """It passes every handler of errors on its way out of the search."""


class _FirstFailure(Search):
    def __init__(self, subject, seed, counts, without):
        plan = make_plan(subject, CheckOptions(seed=seed, without=without))
        super().__init__(plan)
        self.counts = counts

    def investigate(self, case, verdict, *more, **named):
        """Nothing is shrunk. A failure that a known defect may account for is taken to be that one."""
        if not self.triage.excuse(self.plan, case, verdict) and self.counts(self.plan.subject, case, verdict):
            raise _Caught(verdict.mismatch, case)


def first_failure(subjects, seed, budget, counts=lambda subject, case, verdict: True, without=()):
    """The first subject gets half of the budget, in seconds of CPU time. `counts` may turn a failure down."""
    start, row = time.process_time(), {"caught": None}
    searches = [_FirstFailure(subject, seed, counts, without) for subject in subjects]
    spent = dict.fromkeys(searches, 0.0)
    try:
        with timing.old_objects_frozen(), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            while (now := time.process_time()) < start + budget:
                search = min(searches, key=spent.__getitem__)
                search.step()
                spent[search] += (time.process_time() - now) * (1 if search is searches[0] else len(searches) - 1)
    except _Caught as caught:
        mismatch, case = caught.args
        row = {"caught": mismatch.kind, "message": mismatch.message[:300], "ir": case.ir.name}
    # A real check would end as inconclusive.
    if not row["caught"] and any(each.result.judged >= _ENOUGH and not each.result.fired for each in searches):
        row = {"caught": "never fired"}
    row |= {"seconds": round(time.process_time() - start, 1), "tried": sum(each.result.tried for each in searches)}
    return row, searches


def in_a_fork(work, budget):
    """The row that `work` gives. A subject that hangs or ends its process has been caught too."""
    receiving, sending = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=lambda: sending.send(work()))
    child.start()
    sending.close()
    try:
        if receiving.poll(3 * budget + _GRACE):
            return receiving.recv()
        return {"caught": "hang", "seconds": budget}
    except EOFError:
        child.join()
        if child.exitcode == 1:
            raise RuntimeError("the benchmark itself failed; its traceback is above") from None
        return {"caught": "crash", "seconds": budget}
    finally:
        child.kill()
        child.join()


def warm_up():
    """Loads what each search would, but runs none of the code that is to be changed."""
    load_before_forking()
    first_failure(["torch-dce"], 0, 3, counts=lambda *_: False)
    branching = random_program(make_settings(ops=["cond"], max_ops=1), random.Random(0))
    as_ir("aten").capture(branching, "cpu")
