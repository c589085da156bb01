"""What each source of programs has cost and earned."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from fxlab.findings.records import Contribution
from fxlab.search.checker import Checker


@contextmanager
def credited(checker: Checker) -> Iterator[list[str]]:
    """For one step, which adds the origin of each of its programs to the list. They share its time."""
    result, origins, start = checker.result, list[str](), time.perf_counter()
    known, lines = [*result.findings, *result.outside], len(checker.record.reached)
    try:
        yield origins
    finally:
        new = [found for found in (*result.findings, *result.outside) if all(found is not old for old in known)]
        for found in new:
            found.origin = " and ".join(dict.fromkeys(origins))
        for name in origins:
            contribution = result.sources.setdefault(name, Contribution())
            contribution.programs += 1
            contribution.seconds += (time.perf_counter() - start) / len(origins)
        for name in dict.fromkeys(origins):
            result.sources[name].new_lines += len(checker.record.reached) - lines
            result.sources[name].findings += sum(not found.needs for found in new)
