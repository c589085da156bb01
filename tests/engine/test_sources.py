"""Every program knows its source, and a source can be turned off or added."""

import pytest
import torch

import fxlab
from fxlab.reporting.text import by_source, describe
from fxlab.search import sources
from tests.engine.support import finding_of, result_after, search_for
from tests.engine.test_search import marks_negated_sums

aten = torch.ops.aten


def drops_negation(gm):
    for node in gm.graph.find_nodes(op="call_function", target=aten.neg.default):
        node.target = aten.clone.default


def test_the_sources_account_for_every_program_and_line():
    result = result_after(search_for(marks_negated_sums), 4)
    assert {"fresh", "frontier", "sweep"} <= result.sources.keys()
    assert sum(each.programs for each in result.sources.values()) >= result.tried + result.sketched
    assert sum(each.new_lines for each in result.sources.values()) >= result.reached > 0
    assert len(by_source(result)) == len(result.sources)


def test_a_finding_names_its_source():
    others = sources.SOURCES.keys() - {"fresh"}
    finding = finding_of(drops_negation, without=others)
    assert finding.origin == "fresh" and "Source of the program: fresh" in describe(finding)


@pytest.mark.parametrize("name", ["frontier", "sweep", "sketches"])
def test_what_is_turned_off_gives_no_program(name):
    result = result_after(search_for(marks_negated_sums, without=name), 3)
    assert name not in result.sources and bool(result.sketched) == (name != "sketches")


def test_a_search_with_no_source_is_inconclusive(effort):
    effort(1)
    with pytest.raises(fxlab.NeverFired, match="no source has a program"):
        fxlab.check_pass(drops_negation, without=sources.SOURCES)


def test_an_unknown_source_is_refused():
    with pytest.raises(fxlab.UsageError, match="without doesn't take 'sweeps'; choose from .*sweep"):
        fxlab.check_pass(drops_negation, without="sweeps")
