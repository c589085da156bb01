"""`fxlab check`: a campaign with a progress bar, saved as it goes."""

import importlib
import platform
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import replace
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from rich.progress import BarColumn, Progress, TextColumn

from fxlab._version import VERSION
from fxlab.cli.report import show
from fxlab.cli.stopping import StopSignal
from fxlab.errors import UsageError
from fxlab.findings.baseline import accepted_findings
from fxlab.findings.formats import KnownFinding, Report, Run, RunOptions, dumps, read_as
from fxlab.findings.records import Finding
from fxlab.findings.store import SCRIPT_HEADER, Store
from fxlab.reporting import junit, page, terminal
from fxlab.reporting.text import describe, printable
from fxlab.run.job import DEFAULT_MEMORY, DEFAULT_TIMEOUT, Job, isolation_for
from fxlab.search.options import CheckOptions, seconds
from fxlab.subjects.names import DEFAULT_SUBJECTS

if TYPE_CHECKING:
    from fxlab.run.campaign import Campaign
    from fxlab.search.plan import Plan

DEFAULT_BUDGET = 60.0
SECONDS_A_PASS, _SECONDS_A_SUBJECT = 20.0, 10.0  # in a package and otherwise, if no budget is given
_SAVE_EVERY = 10.0  # seconds, and more often at first
_LOG_EVERY = 15.0  # where there is no terminal to draw a bar on
_INTERRUPTED = 130
_MAKE_ROOM = ". The findings shown so far are saved; make room and add --resume."


def _new_report(given: dict[str, Any]) -> Report:
    options = replace(RunOptions(list(DEFAULT_SUBJECTS), "cpu", 0, allow=[], also=[]), **given)
    versions = {"fxlab": VERSION, "torch": version("torch"), "python": platform.python_version()}
    return Report(Run(options, DEFAULT_BUDGET, DEFAULT_TIMEOUT, DEFAULT_MEMORY, versions), [])


def _resumed_report(given: dict[str, Any], store: Store) -> Report:
    if not (path := store.folder / "report.json").exists():
        raise UsageError(f"there is no run to resume in {store.folder}")
    report = read_as(Report, path)
    for name, value in given.items():
        if value != (stored := getattr(report.run.options, name)):
            raise UsageError(f"can't resume with {name} {value}: the stored run has {stored}")
    return report


def _job(run: Run) -> Job:
    given = {name: value for name, value in vars(run.options).items() if value is not None}
    subjects, accepted = tuple(given.pop("subjects")), accepted_findings(run.baseline)
    options = CheckOptions(min_fired=run.min_fired, real_models=True, accepted=accepted, **given)
    job = Job(subjects, options, isolation_for(options.device), run.timeout, run.memory)
    job.require_files()
    return job


def _left_out(job: Job, plans: "list[Plan]") -> tuple[dict[str, list[str]], list[str]]:
    """What the packages hold besides the subjects, and the subjects that couldn't be imported."""
    left_out, broken = defaultdict[str, list[str]](list), set[str]()
    for package in job.packages.values():
        broken |= {found.reference for found in package.passes if found.problem}
        for reason, names in package.left_out.items():
            left_out[reason] += names
    return dict(left_out), [plan.subject.name for plan in plans if plan.reference in broken]


class _Check:
    def __init__(self, report: Report, store: Store, stop: StopSignal) -> None:
        self.report, self.store, self.stop = report, store, stop
        self.console = terminal.console()
        # No refresh thread and no redirection: this process forks.
        self.bar = Progress(
            BarColumn(20), TextColumn("{task.description}"), console=self.console, disable=not self.console.is_terminal,
            auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False,
        )  # fmt: skip
        self.task = self.bar.add_task("loading torch and the subjects", total=report.run.budget)
        self.saved_at, self.logged_at = float("-inf"), time.monotonic()
        self.unannounced: list[Finding] = []
        self.tried_before = self.tried
        report.run.finished = False

    @property
    def tried(self) -> int:
        return sum(result.tried for result in self.report.subjects)

    @property
    def did_work(self) -> bool:
        return self.tried > self.tried_before

    def _save(self) -> None:
        with self.store.writing(_MAKE_ROOM):
            if self.saved_at < 0:  # what is left of the last run would pass for this one's
                for name in filter(self.store.has_own, ("index.html", "junit.xml")):
                    (self.store.folder / name).unlink()
            self.store.save("report.json", dumps(self.report))
            findings = (found for result in self.report.subjects for found in (*result.findings, *result.outside))
            self.store.set_aside([found.path for found in findings])
        self.saved_at = time.monotonic()

    def _keep(self, finding: Finding) -> None:
        with self.store.writing(_MAKE_ROOM):
            self.store.save_finding(finding)
        self.unannounced += [finding] * (not finding.needs)

    def _announce(self) -> None:
        """Only once the report has them too, so that a resumed run knows all that was announced."""
        while self.unannounced:
            self.console.print(describe(self.unannounced.pop(0)) + "\n", soft_wrap=True)

    def _update(self, campaign: "Campaign") -> None:
        from fxlab.known.catalogue import CATALOGUE

        run = self.report.run
        run.elapsed = campaign.elapsed
        for known in CATALOGUE:
            if known.name not in run.known and any(known.name in result.known for result in campaign.results):
                script = f"{SCRIPT_HEADER}\n{known.path.read_text(encoding='utf-8')}"
                run.known[known.name] = KnownFinding(known.cause, known.in_contract, script)

    def _progress(self, campaign: "Campaign") -> None:
        self._update(campaign)
        run, now = self.report.run, time.monotonic()
        if self.unannounced or (self.did_work and now > self.saved_at + min(_SAVE_EVERY, run.elapsed / 10)):
            self._save()
            self._announce()
        status = terminal.status(self.report)
        self.bar.update(self.task, completed=run.elapsed, description=status, refresh=True)
        if not self.console.is_terminal and now > self.logged_at + max(_LOG_EVERY, min(run.elapsed / 10, 600)):
            self.console.print(status)
            self.logged_at = now
        self.stop.requested |= self.console.quiet
        self.stop.check()

    def run(self, job: Job, jobs: int, scheduler: str | None, has_budget: bool) -> None:
        with ExitStack() as stack:
            if self.console.is_terminal:
                stack.enter_context(self.bar)
            importlib.import_module("torch")
            with self.stop.at_once():
                from fxlab.cli.resuming import require_unchanged
                from fxlab.findings.writing import versions
                from fxlab.judge.devices import keep_forkable
                from fxlab.run.campaign import Campaign, rehearse
                from fxlab.run.executors import executor
                from fxlab.run.plans import plans

                keep_forkable(job.options.device)
                run = self.report.run
                require_unchanged(self.report, made := plans(job))
                run.versions, run.sources = versions(), job.sources | run.sources
                run.identities = {plan.subject.name: plan.subject.identity for plan in made}
                run.left_out, run.not_imported = _left_out(job, made)
                state: dict[str, Any] = {"elapsed": run.elapsed, "positions": run.positions}
                earlier, unreadable = self.store.stored_findings()
                for problem in unreadable:
                    self.console.print(printable(f"fxlab {problem}"), soft_wrap=True)
                campaign = Campaign(job, run.budget, results=self.report.subjects, earlier=earlier, **state)
                self.report.subjects = campaign.results
                if not has_budget:
                    each = [
                        SECONDS_A_PASS if plan.in_a_package else _SECONDS_A_SUBJECT for plan in made if not plan.skipped
                    ]
                    run.budget = campaign.seconds = max(run.budget, sum(each) / jobs)
                    self.bar.update(self.task, total=run.budget)
                rehearse(job)
                if scheduler:
                    self.bar.update(self.task, description="waiting for a Dask worker", refresh=True)
                chosen = stack.enter_context(executor(job, jobs, scheduler))
            campaign.run(chosen, self._keep, lambda: self._progress(campaign))
            run.finished = True

    def conclude(self) -> None:
        report, store = self.report, self.store
        if not (self.did_work or report.run.finished) and (store.folder / "report.json").exists():
            self.console.print(f"Stopped before any program was tried. {store.folder} is unchanged.", soft_wrap=True)
            return
        self._save()
        try:
            with store.writing(_MAKE_ROOM):
                for name, known in report.run.known.items():
                    store.save_script(f"known_{name}", known.script)
                store.save("index.html", page.render(report))
                if "junit.xml" in store.extras:
                    store.save("junit.xml", junit.render(report))
        finally:
            # Last, since the terminal may be gone.
            self._announce()
            show(self.console, report)
        found = report.run.known or any(result.findings for result in report.subjects)
        files = "report.json, index.html and findings/" if found else "report.json and index.html"
        ending = "" if report.run.finished else "\nStopped early: add --resume to carry on."
        self.console.print(f"Wrote {files} in {store.folder}.{ending}", soft_wrap=True)


def status_of(report: Report) -> int:
    results = report.subjects
    if any(result.findings for result in results):
        return 1
    if not report.run.finished:
        return _INTERRUPTED
    has_gaps = report.run.not_imported or all(result.unavailable for result in results)
    return 3 if has_gaps or any(result.inconclusive for result in results) else 0


def run_check(
    options: dict[str, Any], limits: dict[str, Any], store: Store, *, resume: bool, jobs: int, scheduler: str | None
) -> Report:
    """`options` and `limits` hold only what the command line gave."""
    stop = StopSignal()
    with stop.listening(), store.claimed():
        report = _resumed_report(options, store) if resume else _new_report(options)
        store.extras += ("junit.xml",) * (resume and store.has_own("junit.xml"))
        report.run = replace(report.run, **limits)
        seconds(report.run.budget)
        job, check = _job(report.run), _Check(report, store, stop)
        try:
            check.run(job, jobs, scheduler, resume or "budget" in limits)
        except KeyboardInterrupt:
            pass
        except BaseException:
            if check.did_work:
                # The first error is the one to tell of.
                with suppress(UsageError):
                    check.conclude()
            raise
        check.conclude()
    return report
