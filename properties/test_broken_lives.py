"""Each step of a module's life shows a subject that was broken for just that step."""

import copy

import pytest
import torch
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test

import fxgen
from fxlab.testing import capture, module_life

pytestmark = pytest.mark.filterwarnings("ignore")
PROGRAMS = fxgen.programs(2, 3, ops=["Linear", "BatchNorm1d"], dtypes=[torch.float32], symbolic=False, finite=True)


class Faithful(torch.nn.Module):
    """Has the graph's weights under their own names."""

    def __init__(self, gm):
        super().__init__()
        self._modules, self._parameters, self._buffers = gm._modules, gm._parameters, gm._buffers
        self.graphs = [gm]

    def forward(self, *args):
        return self.graphs[0](*args)


class KeepsItsMode(Faithful):
    def train(self, mode=True):
        return self


class IgnoresALoad(Faithful):
    def load_state_dict(self, *args, **kwargs):
        pass


class LearnsNothing(Faithful):
    def parameters(self):
        return [weight.detach().requires_grad_() for weight in super().parameters()]


class CopiesOnlyItsWeights(Faithful):
    def __deepcopy__(self, memo):
        twin = Faithful(copy.deepcopy(self.graphs[0]))
        twin.graphs = self.graphs
        return twin


class SavesInHalfPrecision(Faithful):
    def __deepcopy__(self, memo):
        return self

    def __reduce__(self):
        return Faithful, (copy.deepcopy(self.graphs[0]).bfloat16().float(),)


class RefusesToTrain(Faithful):
    def train(self, mode=True):
        raise NotImplementedError


def run(kind, examples, untouched=None):
    life = module_life(lambda program: kind(capture(program, "fx")), PROGRAMS, untouched=untouched)
    options = settings(max_examples=examples, stateful_step_count=8, phases=[Phase.generate], derandomize=True)
    run_state_machine_as_test(life, settings=settings(options, report_multiple_bugs=False))


@pytest.mark.parametrize(
    ("kind", "step"),
    [
        (KeepsItsMode, r"state\.(train|eval)\("),
        (IgnoresALoad, r"state\.load_state_dict\("),
        (LearnsNothing, r"state\.optimizer_step\("),
        (CopiesOnlyItsWeights, r"state\.deepcopy\("),
        (SavesInHalfPrecision, r"state\.save_and_load\("),
    ],
)
def test_a_broken_step_is_found(kind, step):
    with pytest.raises(AssertionError, match=step) as failure:
        run(kind, 100)
    assert "eager" in str(failure.value) and not str(failure.value).startswith("at first")


@pytest.mark.parametrize("kind", [Faithful, RefusesToTrain])
def test_agreeing_or_raising_passes(kind):
    run(kind, 10)


def test_what_the_untouched_graph_gets_wrong_is_let_pass_and_nothing_else():
    def untouched(program):
        return KeepsItsMode(capture(program, "fx"))

    run(KeepsItsMode, 15, untouched)
    with pytest.raises(AssertionError, match=r"state\.load_state_dict\("):
        run(IgnoresALoad, 100, untouched)
