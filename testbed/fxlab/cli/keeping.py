"""The commands that keep a baseline: `fxlab accept`, and `fxlab check` with `--accept` or `--prune`."""

import sys
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

from fxlab.findings import baseline
from fxlab.findings.formats import Accepted, Report
from fxlab.findings.records import Finding
from fxlab.reporting.text import counted, printable

_QUIET_ROUNDS, _MOST_ROUNDS = 2, 20


def _say(text: str) -> None:
    print(printable(text), flush=True)


def accept(findings: Sequence[Finding], folder: Path, reason: str) -> None:
    chosen = baseline.one_for_each_cause(findings)
    baseline.accept([finding for finding in findings if chosen[finding.id] is finding], folder, reason)
    for name, entry in chosen.items():
        shared = f"{name}, which has the cause of {entry.id}" if entry.id != name else name
        _say(f"Accepted {shared} in {folder / entry.id}.json")


def ask_for_reasons(folder: Path) -> None:
    if lacking := sum(not entry.reason for entry in baseline.accepted_findings(folder)):
        _say(f"Entries without a reason: {lacking}. Write one in each file, or give --reason.")


def accept_until_quiet(check: Callable[[int], Report], folder: Path, reason: str) -> Report:
    """`check` is given the number of the round. Each is a check as CI would make it, with a new seed."""
    baseline.accept([], folder)
    earlier = {entry.id for entry in baseline.accepted_findings(folder)}
    found, quiet = list[Finding](), 0
    for number in range(_MOST_ROUNDS):
        report = check(number)
        if not report.run.finished:
            return report
        new = [finding for result in report.subjects for finding in result.findings]
        if (quiet := 0 if new else quiet + 1) == _QUIET_ROUNDS:
            _say(f"No new cause turned up with the last {quiet} of {counted(number + 1, 'seed')}.")
            break
        if new:
            accept(new, folder, reason)
            # A later round may find a plainer form of an earlier round's finding.
            chosen = baseline.one_for_each_cause(found := [*new, *found])
            spare = {name for name, entry in chosen.items() if entry.id != name}
            baseline.remove(sorted(spare - earlier - {finding.id for finding in new}), folder)
    else:
        _say(f"New causes were still turning up after {_MOST_ROUNDS} seeds. Those found are accepted.")
    ask_for_reasons(folder)
    return report


def _has_lost_its_pass(entry: Accepted, report: Report) -> bool:
    """Only in a package that has just been imported, since anything else may merely be out of reach."""
    where, _, name = entry.subject.partition(":")
    is_checked = any(f"{where}.".startswith(f"{package}.") for package in report.run.options.subjects)
    if not (is_checked and name.isidentifier()) or entry.subject in report.run.identities.values():
        return False
    if where in sys.modules:
        return not hasattr(sys.modules[where], name)
    return where.rpartition(".")[0] in sys.modules and find_spec(where) is None


def prune(report: Report, folder: Path) -> None:
    if not (report.run.finished and baseline.exists(folder)):
        return
    entries, identities = baseline.accepted_findings(folder), report.run.identities
    stale = {name: "it no longer shows" for result in report.subjects for name in result.no_longer_shown}
    stale |= {entry.id: f"{entry.subject} has gone" for entry in entries if _has_lost_its_pass(entry, report)}
    shown = {name: identities[result.subject] for result in report.subjects for name in result.accepted}
    baseline.assign({entry.id: shown[entry.id] for entry in entries if entry.id in shown and not entry.subject}, folder)
    baseline.remove(list(stale), folder)
    _say("\n".join(f"Removed {name} from {folder}: {why}" for name, why in stale.items()) or "No entry was stale.")
