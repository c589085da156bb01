"""`fxlab check`: a campaign with a progress bar, saved as it goes."""

import signal
import time
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from fxlab.engine.batch import versions
from fxlab.engine.campaign import Campaign
from fxlab.engine.executors import executor
from fxlab.engine.job import Job
from fxlab.engine.results import Finding, Result
from fxlab.engine.store import SCRIPT_HEADER, Store
from fxlab.errors import UsageError
from fxlab.known.catalogue import CATALOGUE
from fxlab.reporting import page, terminal
from fxlab.reporting.text import describe

_SAVE_EVERY = 3.0  # seconds
_LOG_EVERY = 15.0  # where there is no terminal to draw a bar on
_INTERRUPTED = 130


class _Run:
    def __init__(self, campaign: Campaign, options: dict[str, Any], store: Store) -> None:
        self.campaign, self.options, self.store = campaign, options, store
        self.console = Console(highlight=False, markup=False, emoji=False)
        # No refresh thread: this process forks.
        columns = BarColumn(), TextColumn("{task.description}")
        self.bar = Progress(*columns, console=self.console, auto_refresh=False, transient=True)
        self.task = self.bar.add_task("starting", total=campaign.seconds)
        self.saved_at, self.logged_at, self.finished = 0.0, time.monotonic(), False

    def known(self) -> dict[str, Any]:
        seen = {name for result in self.campaign.results for name in result.known}
        return {
            known.name: {
                "cause": known.cause,
                "in_contract": known.in_contract,
                "script": f"{SCRIPT_HEADER}\n{known.path.read_text(encoding='utf-8')}",
            }
            for known in CATALOGUE
            if known.name in seen
        }

    def save(self) -> dict[str, Any]:
        campaign = self.campaign
        run = {
            "options": self.options,
            "seed": campaign.job.seed,
            "budget": campaign.seconds,
            "elapsed": campaign.elapsed,
            "finished": self.finished,
            "versions": versions(),
            "positions": campaign.positions,
            "known": self.known(),
        }
        self.store.save_report(run, campaign.results)
        self.saved_at = time.monotonic()
        return run

    def announce(self, finding: Finding) -> None:
        self.store.save_finding(finding)
        self.console.print(describe(finding) + "\n", soft_wrap=True)
        self.saved_at = 0.0

    def progress(self) -> None:
        campaign, now = self.campaign, time.monotonic()
        tried, found = sum(r.tried for r in campaign.results), sum(len(r.findings) for r in campaign.results)
        status = f"{campaign.elapsed:.0f} of {campaign.seconds:.0f} s, {tried} programs, {found} new findings"
        self.bar.update(self.task, completed=campaign.elapsed, description=status, refresh=True)
        if not self.console.is_terminal and now > self.logged_at + _LOG_EVERY:
            self.console.print(status)
            self.logged_at = now
        if now > self.saved_at + _SAVE_EVERY:
            self.save()

    def conclude(self) -> None:
        run, results = self.save(), self.campaign.results
        for name, known in run["known"].items():
            self.store.save_script(f"known_{name}", known["script"])
        self.store.save("index.html", page.render(run, results))
        terminal.show(self.console, results, run["known"])
        ending = "" if self.finished else " Stopped early: add --resume to carry on."
        self.console.print(
            f"Wrote report.json, index.html and findings/ in {self.store.folder}.{ending}", soft_wrap=True
        )


def _status(results: list[Result], finished: bool) -> int:
    if any(result.findings for result in results):
        return 1
    if not finished:
        return _INTERRUPTED
    return 3 if any(r.inconclusive for r in results) or all(r.unavailable for r in results) else 0


def run_check(
    job: Job,
    options: dict[str, Any],
    budget: float,
    store: Store,
    previous: tuple[dict[str, Any], list[Result]] | None,
    jobs: int,
    scheduler: str | None,
) -> int:
    state = (
        {"results": previous[1], "elapsed": previous[0]["elapsed"], "positions": previous[0]["positions"]}
        if previous
        else {}
    )
    run = _Run(Campaign(job, budget, earlier=store.stored_findings(), **state), options, store)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        try:
            with executor(job, jobs, scheduler) as chosen, run.bar:
                run.save()
                run.campaign.run(chosen, run.announce, run.progress)
                run.finished = True
        except KeyboardInterrupt:
            # A second Ctrl-C mustn't cost the report.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        run.conclude()
    except OSError as error:
        raise UsageError(
            f"can't write to {store.folder}: {error.strerror or error}. The findings shown so far are saved; "
            "make room and add --resume."
        ) from error
    return _status(run.campaign.results, run.finished)
