"""The recipes of docs/architecture.md work as they are written."""

import importlib
import sys
from importlib.metadata import EntryPoint

import pytest
import torch

from fxgen.mutations import table as mutations
from fxlab import plugins
from fxlab.oracles import table as oracles
from fxlab.search import sources
from fxlab.search.fixed_programs import plain_program
from tests.engine.support import finding_of, only, reproduce, result_after, search_for
from tests.pages import ROOT, blocks


@pytest.fixture
def add(tmp_path, monkeypatch):
    """Puts a recipe's file in its package."""
    added = []

    def add(name):
        (block,) = (each for each in blocks(ROOT / "docs" / "architecture.md", "py") if f"/{name}.py\n" in each)
        module = block.partition("\n")[0].removeprefix("# ").removesuffix(".py").replace("/", ".")
        (tmp_path / f"{name}.py").write_text(block)
        package = importlib.import_module(module.rpartition(".")[0])
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(tmp_path)])
        added.append(module)
        return importlib.import_module(module)

    yield add
    for module in added:
        del sys.modules[module]


def respells(gm):
    for node in gm.graph.find_nodes(op="call_function", target=torch.neg):
        node.target = torch.negative


def test_a_source(add, monkeypatch):
    add("doubling")
    monkeypatch.setattr(sources, "SOURCES", {"doubling": "doubling:Doubling"} | sources.SOURCES)
    assert result_after(search_for(respells, only("neg", "tanh"), ir="fx"), 40).sources["doubling"].programs


def test_a_mutation(add, monkeypatch):
    monkeypatch.setattr(mutations, "MUTATIONS", (mutations.MutationRow(add("returning"), 2, False),))
    program, search = plain_program(), search_for(respells, ir="fx")
    turn = search.memory.first.real.turn(search.plan, search.plan.irs[0])
    edited = [edit.applied(program, turn.settings, turn.rng) for edit in mutations.sweep(program, turn.settings)]
    assert any(each and len(each.outputs) > len(program.outputs) for each in edited)


def test_a_host(add, monkeypatch):
    add("acme")
    row, others = EntryPoint("acme", "fxlab.hosts.acme:Acme", "fxlab.hosts"), plugins.hosts()
    monkeypatch.setattr(plugins, "hosts", lambda: [row.load()(), *others])
    monkeypatch.setattr(respells, "__module__", "acme.passes")
    plan = search_for(respells).plan
    assert (plan.subject.host.name, plan.ir_names) == ("Acme", "fx")


def shifted_negation(x):
    return torch.cat([x.new_zeros(1), x.neg().flatten()])[1:].view(x.shape)


def shifts(gm):
    for node in gm.graph.find_nodes(op="call_function", target=torch.neg):
        node.target = shifted_negation


def test_an_oracle(add, monkeypatch):
    add("offsets")
    monkeypatch.setattr(oracles, "ORACLES", (*oracles.ORACLES, oracles.Oracle("offsets", False, "offsets:check")))
    monkeypatch.setattr(oracles, "OPTIONAL", (*oracles.OPTIONAL, "offsets"))
    finding = finding_of(shifts, only("neg", max_ops=1), ir="fx", also="offsets", contiguous=True)
    assert finding.kind == "offsets" and "starts elsewhere" in str(reproduce(finding))
