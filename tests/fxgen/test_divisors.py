"""The least integer divided by -1 would end the process that runs the program in eager."""

import random

import torch

from fxgen.grow.generation import Focus, random_program
from fxgen.strategies import make_settings


class Divisors(torch.overrides.TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if "fmod" in func.__name__:
            self.seen.update(torch.as_tensor(args[1] if args[1:] else kwargs["other"]).flatten().tolist())
        return func(*args, **(kwargs or {}))


def test_no_integer_is_divided_by_zero_or_minus_one():
    settings = make_settings(max_ops=2, ops=["fmod"], dtypes=[torch.int32], symbolic=False)
    divisors = Divisors()
    for seed in range(60):
        program = random_program(settings, random.Random(seed), Focus(), 1)
        net, example = program.module(), program.example()
        with divisors:
            net(*example.args, **example.kwargs)
    assert {1, -2} <= divisors.seen
    assert not {0, -1} & divisors.seen
