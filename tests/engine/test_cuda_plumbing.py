"""What can be checked of the CUDA path without a GPU. Fake CUDA tensors have devices but no values."""

import random
import subprocess
import sys

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from fxgen.grow.generation import random_program
from fxgen.strategies import make_settings

PLAIN = ["add", "mul", "zeros", "ones", "full", "rand", "arange", "eye", "cat", "sum", "relu", "t", "ones_like", "mm"]


def test_programs_put_every_tensor_on_the_device():
    for seed in range(150):
        source = random_program(make_settings(), random.Random(seed)).source("cuda")
        lines = source[source.index("\nclass ") :].splitlines()
        makers = (
            " tensor(",
            "(tensor(",
            "layer(nn.",
            *(f"torch.{name}(" for name in ("zeros", "ones", "full", "rand")),
        )
        makers += tuple(f"torch.{name}(" for name in ("randn", "randint", "randperm", "arange", "eye", "tensor"))
        assert all('device="cuda"' in line for line in lines if any(maker in line for maker in makers)), source


def test_programs_and_their_graphs_run_on_the_meta_device():
    """Mixing devices raises, as it would between CPU and CUDA."""
    for seed in range(30):
        program = random_program(make_settings(ops=[*PLAIN, "Linear"]), random.Random(seed))
        args, kwargs = program.example("meta")
        for module in (program.module("meta"), program.graph("meta")):
            assert all(out.is_meta for out in torch.utils._pytree.tree_leaves(module(*args, **kwargs)))


def test_shapes_propagate_over_fake_cuda_tensors():
    from fxlab.passes import propagate_shapes

    with FakeTensorMode():
        x = torch.empty(2, 3, device="cuda")
    gm = torch.fx.symbolic_trace(lambda x: (x + 1).sum(0))
    assert propagate_shapes(gm, (x,), mode="fake").device.type == "cuda"


@pytest.mark.cuda
def test_the_cuda_generator_is_seeded_and_put_back():
    import fxlab

    x, before = torch.ones(8, device="cuda"), torch.cuda.get_rng_state()
    fxlab.assert_equivalent(torch.rand_like, torch.rand_like, (x,))
    with pytest.raises(fxlab.Counterexample, match="randomness"):
        fxlab.assert_equivalent(torch.rand_like, torch.ones_like, (x,))
    assert torch.equal(before, torch.cuda.get_rng_state())


@pytest.mark.cuda
def test_removing_a_clone_before_dropout_is_no_finding():
    import fxlab

    def dropout(x, p=0.5):
        return torch.nn.functional.dropout(x, p)

    x = torch.ones(4097, device="cuda")
    fxlab.assert_equivalent(lambda x: dropout(x[1:].clone()), lambda x: dropout(x[1:]), (x,))
    with pytest.raises(fxlab.Counterexample):
        fxlab.assert_equivalent(dropout, lambda x: dropout(x, 0.25), (x,))


@pytest.mark.cuda
def test_a_real_device_side_assert_is_a_counterexample():
    """In a process of its own, whose GPU it ruins."""
    code = (
        "import torch, fxlab; index = torch.tensor([9], device='cuda');"
        "fxlab.assert_equivalent(lambda x: x[:1], lambda x: x[index], (torch.ones(2, device='cuda'),))"
    )
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "Counterexample: crash" in ran.stderr, ran.stderr
