"""Stored programs: those of the first release open, and damaged ones are refused with the cause."""

import ast
import copy
import json
import pickle
import random
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from fxgen.grow.generation import random_program
from fxgen.mutations.rebuilding import rebuild
from fxgen.program import storage
from fxgen.program.boundaries import breaking_calls
from fxgen.program.rendering import classes
from fxgen.program.running import plain_cond
from fxgen.shrink import reduce
from fxgen.strategies import make_settings

pytestmark = pytest.mark.filterwarnings("ignore")
# Written by release 0.1.0, each with the source that it rendered. The last was imported from a module.
FORMAT_1 = [json.loads(line) for line in Path(__file__).with_name("format_1.jsonl").read_text().splitlines()]
# Written by the last release with format 3. Each has symbolic sizes and checks.
FORMAT_3 = [json.loads(line) for line in Path(__file__).with_name("format_3.jsonl").read_text().splitlines()]
SETTINGS = make_settings()


def results(module, program):
    args, kwargs = program.example()
    torch.manual_seed(0)
    with plain_cond():
        return module(*args, **kwargs)


def test_stored_programs_come_back_whole():
    for seed in range(200):
        program = random_program(SETTINGS, random.Random(seed))
        loaded = storage.load(json.loads(json.dumps(storage.dump(program))))
        assert loaded == program == pickle.loads(pickle.dumps(program))
        assert [step.literals for step in loaded.steps] == [step.literals for step in program.steps]


@pytest.mark.parametrize("stored", FORMAT_1 + FORMAT_3, ids=range(len(FORMAT_1 + FORMAT_3)))
def test_an_earlier_formats_program_computes_what_its_source_did(stored):
    program = storage.load(stored["program"])
    namespace = {}
    exec(program.source(), namespace)
    exec(stored["source"], namespace)
    expected = results(namespace["Net"](), program)
    torch.testing.assert_close(results(program.module(), program), expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("stored", FORMAT_3, ids=range(len(FORMAT_3)))
def test_a_format_3_programs_checks_can_still_be_broken(stored):
    program = storage.load(stored["program"])
    args, kwargs = breaking_calls(program, random.Random(0), resize=True)[0].inputs(program, "cpu")
    with pytest.raises(RuntimeError, match=r"Expected cond to be True|unsupported value"):
        program.module()(*args, **kwargs)


@pytest.mark.parametrize("stored", FORMAT_1[:-1], ids=range(len(FORMAT_1) - 1))
def test_a_format_1_program_is_what_todays_rules_make_and_shrinks(stored):
    program = storage.load(stored["program"])
    assert ast.dump(ast.parse(classes(program, "cpu"))) == ast.dump(ast.parse(stored["source"]))
    rebuilt = rebuild(program, SETTINGS, random.Random(0), keep_new=False)
    assert [(step.op, step.effects) for step in rebuilt.steps] == [(step.op, step.effects) for step in program.steps]
    first = program.steps[0].op
    assert len(reduce(program, SETTINGS, lambda p: any(step.op == first for step in p.steps), lambda: False)) == 1


def stored_linear():
    programs = (random_program(make_settings(2, 2, ["Linear", "relu"]), random.Random(seed)) for seed in range(99))
    program = next(p for p in programs if [step.op for step in p.steps] == ["Linear", "relu"])
    ordered = replace(program, leaves=tuple(sorted(program.leaves, key=lambda leaf: leaf.kind == "layer")))
    return json.loads(json.dumps(storage.dump(ordered)))


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (["format_version"], 99, "upgrade"),
        (["steps"], [{}], "damaged"),
        (["steps", 1, "code"], "torch.relu(($0)", "doesn't compile"),
        (["steps", 1, "code"], "import os", "isn't one operation"),
        (["steps", 1, "code"], "torch.relu($99)", r"reads \$99, which nothing defines"),
        (["steps", 1, "code"], "torhc.ones(2)", "unknown name torhc"),
        (["steps", 1, "condition"], "1 >", "doesn't compile"),
        (["steps", 1, "condition"], "u7 > 0", "condition"),
        (["steps", 1, "scope"], 'a"b', "doesn't compile"),
        (["leaves", -1, "code"], "nn.Linear((2, 3)", "doesn't compile"),
        (["leaves", 0, "type", "dtype"], "float33", "dtype 'float33'"),
        (["leaves", 0, "type", "shape"], [-1], "shape"),
        (["leaves", 0, "type", "shape"], ["s9"], "s9 has no value"),
        (["leaves", 0, "layout"], "diagonal", "layout 'diagonal'"),
        (["imports"], ["import ("], "doesn't compile"),
        (["outputs"], [99], "outputs"),
    ],
)
def test_a_damaged_program_is_refused_with_the_cause(place, value, cause):
    holder = data = stored_linear()
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = value
    with pytest.raises(ValueError, match=cause):
        storage.load(data)


def places(data, path=()):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield (*path, key)
        if isinstance(value, dict | list):
            yield from places(value, (*path, key))


def test_whatever_field_is_damaged_a_program_is_refused_or_can_be_built():
    whole, refused = stored_linear(), 0
    for place in places(whole):
        for value in (None, "?", -1, 1.5, [], [None], {}):
            holder = data = copy.deepcopy(whole)
            for key in place[:-1]:
                holder = holder[key]
            holder[place[-1]] = value
            try:
                program = storage.load(data)
            except ValueError:
                refused += 1
            else:
                assert hash(program) and program.example() and program.graph()
    assert refused > 400
