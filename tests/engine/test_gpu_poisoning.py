"""After a device-side assert, every call on the GPU raises. That must be held against the right party."""

import random
from dataclasses import replace

import pytest
import torch

import fxlab
from fxgen.grow.generation import random_program
from fxlab.judge import devices
from fxlab.judge.case import Role
from fxlab.judge.trial import Trial
from fxlab.judge.verdict import Status
from fxlab.oracles.observation import Runnable, observe
from fxlab.search.options import CheckOptions
from fxlab.search.plan import Plan, make_plan
from tests.engine import mock_gpu
from tests.engine.mock_gpu import DEVICE, asserts_in_the_graph, asserts_in_the_pass, failing_kernel
from tests.engine.support import finding_of, only

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*Overriding a previously registered kernel", "ignore:Warning only once"
)


@pytest.fixture(autouse=True)
def _gpu(monkeypatch):
    real = Plan.case
    monkeypatch.setattr(Plan, "case", lambda *args, **kwargs: replace(real(*args, **kwargs), device=DEVICE))
    with mock_gpu.installed():
        yield


def subject_and_case(subject, ir="fx"):
    plan = make_plan(subject, CheckOptions(ir, programs=only("neg", max_ops=1)))
    return plan.subject, plan.case(random_program(plan.settings, random.Random(0)), plan.irs[0])


def test_the_mock_breaks_inputs_snapshots_and_generators():
    x, generator = torch.ones(2), mock_gpu.gpu.generators[0]
    with mock_gpu.in_use():
        failing_kernel(x)
        for call in (lambda: torch.ones(2), x.clone, lambda: generator.set_state(generator.get_state())):
            with pytest.raises(torch.AcceleratorError):
                call()


@pytest.mark.parametrize("ir", ["fx", "export", "dynamo"])
@pytest.mark.parametrize("my_pass", [asserts_in_the_graph, asserts_in_the_pass])
def test_an_assert_of_the_subjects_is_a_crash(my_pass, ir):
    subject, case = subject_and_case(my_pass, ir)
    before = torch.get_rng_state(), torch.backends.cudnn.allow_tf32
    verdict = subject.judge(replace(case, explain=True))
    assert verdict.failed and verdict.poisoned
    assert verdict.mismatch.kind == "crash" and "device-side assert" in verdict.mismatch.message
    assert verdict.calls == [case.example]
    assert torch.equal(before[0], torch.get_rng_state()) and before[1] == torch.backends.cudnn.allow_tf32
    assert (again := subject.judge(case)).poisoned and again.status is Status.SKIPPED


def test_an_assert_in_eager_is_no_finding(monkeypatch):
    subject, case = subject_and_case(lambda gm: None)
    monkeypatch.setattr(type(case.program), "module", lambda *_: lambda *args, **kwargs: failing_kernel(args))
    verdict = subject.judge(case)
    assert (verdict.status, verdict.poisoned, verdict.mismatch) == (Status.SKIPPED, True, None)


@pytest.mark.parametrize(("role", "status"), [(Role.VALUES, Status.FAILED), (Role.BREAKING, Status.SKIPPED)])
def test_the_call_that_asserts_is_kept_unless_it_should_be_refused(role, status):
    _, case = subject_and_case(lambda gm: None)
    second, answers = case.example._replace(role=role), iter([lambda x: x, failing_kernel])
    graph = Runnable(lambda *args, **kwargs: next(answers)(args), {})
    verdict = Trial(case).run(lambda trial: observe(graph, trial.probes([case.example, second, case.example])))
    assert verdict.poisoned and verdict.status is status
    assert verdict.calls == ([second] if verdict.failed else [])


def test_check_pass_reports_the_assert_and_stops():
    with pytest.warns(UserWarning, match="ended early"):
        finding = finding_of(asserts_in_the_graph, only("neg"), ir="export")
    assert (finding.kind, finding.ir) == ("crash", "export") and not finding.intermittent
    assert "wait_for_device(" in finding.script
    with pytest.raises(fxlab.UsageError, match="device-side assert.*can't go on"):
        fxlab.check_pass(lambda gm: None, ir="fx")


def test_assert_equivalent_reports_the_assert(monkeypatch):
    real = devices.PoisonWatch
    monkeypatch.setattr(devices, "PoisonWatch", lambda _, blame: real(DEVICE, blame))
    x = torch.ones(2)
    with pytest.raises(fxlab.Counterexample, match="crash: .*device-side assert"), mock_gpu.in_use():
        fxlab.assert_equivalent(lambda x: x, failing_kernel, (x,))


def test_an_error_on_a_sound_gpu_is_not_swallowed():
    with pytest.raises(ZeroDivisionError), devices.PoisonWatch(DEVICE, print):
        raise ZeroDivisionError
