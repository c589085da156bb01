"""The built-in runtimes, against the real ones."""

import re
import runpy

import pytest
import torch
import torch.nn.functional as F

import fxlab
from fxlab import extras
from fxlab.hosts import onnx
from fxlab.hosts.executorch import xnnpack
from fxlab.judge.verdict import Status
from fxlab.scripts.script import Script
from fxlab.search.fixed_programs import plain_program
from fxlab.search.options import CheckOptions
from fxlab.search.plan import make_plan
from fxlab.subjects import runtimes
from fxlab.subjects.builtin import builtin

pytestmark = pytest.mark.filterwarnings("ignore")
COMPILERS = {"xnnpack": xnnpack.xnnpack, "onnx": onnx.onnx}
NEEDS = {"xnnpack": "executorch", "onnx": "onnxruntime"}


@pytest.fixture(params=NEEDS)
def name(request):
    pytest.importorskip(NEEDS[request.param])
    return request.param


class Fn(torch.nn.Module):
    def __init__(self, fn):
        super().__init__()
        self.fn = fn

    def forward(self, x):
        return self.fn(x)


def compiled(name, fn, x):
    return COMPILERS[name](torch.export.export(Fn(fn), (x,)))


def test_it_is_called_as_the_module_is(name):
    class Net(torch.nn.Module):
        def forward(self, x, *, y):
            return {"difference": x - y, "more": [y.relu()]}

    args, kwargs = (torch.randn(3),), {"y": torch.randn(3)}
    graph = COMPILERS[name](torch.export.export(Net(), args, kwargs))
    fxlab.assert_equivalent(Net(), graph, args, kwargs)


def test_an_operator_that_it_lacks_is_a_refusal(name):
    with pytest.raises(NotImplementedError, match="lgamma"):
        compiled(name, torch.lgamma, torch.rand(3))


def test_what_it_lacks_at_run_time_is_a_refusal(name):
    fn, x = {
        "xnnpack": (lambda x: F.pad(x, (-1, 0)), torch.rand(3)),
        "onnx": (torch.relu, torch.ones(3, dtype=torch.int16)),
    }[name]
    with pytest.raises(NotImplementedError):
        compiled(name, fn, x)


def test_any_other_error_is_no_refusal():
    with pytest.raises(KeyError), runtimes.refusing(onnx.ONNX_LACKS):
        raise KeyError("a slip")


def broken(compiler):
    def compile_wrongly(program):
        for node in program.graph.find_nodes(op="call_function", target=torch.ops.aten.tanh.default):
            node.target = torch.ops.aten.sigmoid.default
        program.graph_module.recompile()
        return compiler(program)

    return compile_wrongly


def judged(subject):
    """One program, with no search: each try at shrinking would compile again."""
    plan = make_plan(subject, CheckOptions())
    case = plan.case(plain_program(), plan.irs[0])
    return plan.subject, case, plan.subject.judge(case)


def test_a_right_result_passes(name):
    *_, verdict = judged(name)
    assert verdict.status is Status.PASSED and verdict.elements_judged


def test_a_wrong_result_fails_and_so_does_its_reproducer(name, tmp_path):
    subject = builtin(name)
    subject.passes = (broken(subject.passes[0]),)
    subject, case, verdict = judged(subject)
    assert verdict.mismatch.kind == "values"
    script = Script(case, verdict)
    (path := tmp_path / "reproducer.py").write_text(script.text("", subject.script(script)))
    assert not re.search("(import|from) fx(lab|gen)", path.read_text())
    with pytest.raises(AssertionError):
        runpy.run_path(str(path), run_name="__main__")


@pytest.mark.parametrize(("runtime", "extra"), [("xnnpack", "executorch"), ("onnx", "onnx")])
def test_a_missing_extra_is_named(runtime, extra, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda package: None)
    with pytest.raises(fxlab.UsageError, match=rf"pip install 'fxlab\[{extra}\]'"):
        fxlab.check_pass(runtime)
