"""`finite=` and `contiguous=`."""

import json
import random

import pytest
import torch
from torch.utils._pytree import tree_leaves

from fxgen.grow.chooser import Focus
from fxgen.grow.generation import random_program
from fxgen.grow.narrowing import narrowed
from fxgen.mutations.variation import vary
from fxgen.program import storage
from fxgen.program.calls import Call, draw_call
from fxgen.program.contents import REGIMES
from fxgen.program.rendering import call_source
from fxgen.strategies import make_settings

WIDE, NARROW = make_settings(), make_settings(finite=True, contiguous=True)
TEMPTING = Focus(("masked_fill", "vector_norm", "add", "mul"), scalars=(float("inf"), float("nan")) * 9)


def programs(settings):
    rng = random.Random(0)
    for _ in range(60):
        yield (program := random_program(settings, rng, TEMPTING))
        yield vary(program, settings, rng, TEMPTING)


def oddities(program):
    found = set()
    for call in [Call(program.bindings, 1, regime) for regime in REGIMES]:
        args, kwargs = call.inputs(program, "cpu")
        for x in filter(torch.is_tensor, tree_leaves((args, kwargs))):
            found |= {"value"} if not x.to(torch.complex128).isfinite().all() else set()
            found |= {"layout"} if not x.is_contiguous() or x.storage_offset() else set()
        found |= {"source"} if "'nan'" in call_source(program, call, "cpu") else set()
    return found | ({"literal"} if 'float("' in repr(program) else set())


def test_by_default_every_oddity_occurs_and_is_outside_the_narrow_domain():
    seen = [(oddities(program), NARROW.allows(program)) for program in programs(WIDE)]
    assert set().union(*(found for found, _ in seen)) == {"value", "layout", "source", "literal"}
    assert not any(allowed for _, allowed in seen)


def test_narrow_programs_have_none_after_variation_and_storage():
    for program in programs(NARROW):
        stored = storage.load(json.loads(json.dumps(storage.dump(program))))
        assert not oddities(stored)
        assert NARROW.allows(stored)
        assert draw_call(stored, random.Random(len(stored))).regime not in ("nan", "inf")


@pytest.mark.parametrize(("switch", "gone"), [("finite", {"value", "source", "literal"}), ("contiguous", {"layout"})])
def test_narrowing_keeps_the_steps_and_removes_only_what_is_asked(switch, gone):
    settings = make_settings(**{switch: True})
    for program in programs(WIDE):
        narrow = narrowed(program, settings)
        assert settings.allows(narrow)
        assert oddities(narrow) >= oddities(program) - gone
        assert not oddities(narrow) & gone
        assert [step.results for step in narrow.steps] == [step.results for step in program.steps]
        args, kwargs = narrow.example()
        with torch.no_grad():
            narrow.module()(*args, **kwargs)
