"""What a worker would have to load again after each crash is loaded once, in its parent."""

import subprocess
import sys

import torch

from fxlab.run import sandbox
from fxlab.run.job import Job
from fxlab.run.plans import plans
from fxlab.search.options import CheckOptions


def test_a_subjects_slow_imports_are_loaded_before_any_fork(tmp_path, monkeypatch):
    (tmp_path / "a_large_runtime.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sandbox.devices, "keep_forkable", lambda device: None)
    monkeypatch.setattr(sandbox.gc, "freeze", lambda: None)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)
    job = Job(("torch-dce",), CheckOptions("fx"))
    plans(job)[0].subject.slow_imports = ("a_runtime_that_is_missing", "a_large_runtime")
    sandbox.warm_up(job)
    assert sys.modules.pop("a_large_runtime", None)


FORKS_AFTER_A_FAKE_BACKWARD = """
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from fxlab._child import streamed
from fxlab.judge.devices import keep_forkable

def gradient():
    return torch.autograd.grad(3 * (x := torch.ones((), requires_grad=True)), x)[0]

keep_forkable("cpu")
with FakeTensorMode():
    gradient()
print(*streamed(lambda: [gradient().item()]))
"""


def test_a_fork_can_differentiate_after_its_parent_has():
    """It takes a CUDA build of torch to fail."""
    assert subprocess.check_output([sys.executable, "-c", FORKS_AFTER_A_FAKE_BACKWARD], text=True) == "3.0\n"
