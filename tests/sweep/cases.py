"""The calls in PyTorch's own test databases, OpInfo and `module_db`, each as a module that takes tensors.

Importing the databases freezes the `torch.backends` flags, so only `python -m tests.sweep` imports them.
"""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import torch
from torch import nn
from torch.utils import _pytree as pytree

# Their results are whatever the memory held.
UNINITIALISED = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
UNINITIALISED |= {"resize_", "resize_as_"}
OTHER_DTYPES = (torch.float64, torch.bfloat16, torch.int64, torch.bool, torch.complex64)
MOST_SAMPLES_READ = 300  # a few operators have thousands


class Call(nn.Module):
    """`callee(*args, **kwargs)`, with the tensors among the arguments taken out to be the inputs of `forward`."""

    def __init__(self, callee, args, kwargs):
        super().__init__()
        self.callee = callee
        leaves, self.spec = pytree.tree_flatten((args, kwargs), is_leaf=lambda value: isinstance(value, torch.Size))
        self.leaves = [_HOLE if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]

    def arguments(self, tensors):
        tensors = iter(tensors)
        return pytree.tree_unflatten([next(tensors) if leaf is _HOLE else leaf for leaf in self.leaves], self.spec)

    def forward(self, *tensors):
        args, kwargs = self.arguments(tensors)
        return self.callee(*args, **kwargs)


class _HOLE:
    """Marks the place of a tensor. A class stays itself when it is copied or pickled."""


@dataclass(frozen=True)
class Case:
    name: str
    module: Call
    tensors: tuple[torch.Tensor, ...]
    has_values: bool = True  # whether two runs from one seed give the same values

    def inputs(self):
        """Copies of the tensors with the same layout, which a call may write to."""
        return tuple(_twin(each.detach()).requires_grad_(each.requires_grad) for each in self.tensors)

    def relaid(self, seed=0):
        """The same call on tensors that are permuted in memory, some with gaps, and some needing gradients."""
        rng = random.Random(f"{self.name} {seed}")
        tensors = [_relaid(each, rng) for each in self.tensors]
        tracked = [each.detach().requires_grad_(each.is_floating_point() and rng.random() < 0.3) for each in tensors]
        case = replace(self, tensors=tuple(tracked))
        return case if case.runs() else replace(self, tensors=tuple(tensors))

    def runs(self):
        try:
            self.module(*self.inputs())
        except Exception:
            return False
        return True


def _twin(tensor):
    if tensor.layout is not torch.strided or tensor.is_conj() or tensor.is_neg():
        return tensor.clone()
    storage = tensor.untyped_storage().clone()
    return tensor.new_empty(0).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def _relaid(tensor, rng):
    rank = tensor.dim()
    if tensor.layout is not torch.strided or not rank:
        return tensor
    channels_last = [0, *range(2, rank), 1][:rank]
    order = rng.choice([channels_last, list(reversed(range(rank))), rng.sample(range(rank), rank)])
    step = rng.choice([1, 1, 2])
    stored = torch.empty_permuted([*tensor.shape[:-1], step * tensor.shape[-1]], order, dtype=tensor.dtype).zero_()
    return stored[..., ::step].copy_(tensor)


def case_of(name, callee, args, kwargs, has_values=True):
    tensors = [leaf.detach() for leaf in pytree.tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    return Case(name, Call(callee, args, kwargs), tuple(tensors), has_values)


def _some(samples, count, rng):
    """Many samples are scalars, vectors or empty, and so have one layout. The others are likelier to be taken."""

    def lot(pair):
        given = pair[1].forward_input.args if hasattr(pair[1], "forward_input") else pair[1].input
        shapes = [leaf.shape for leaf in pytree.tree_leaves(given) if isinstance(leaf, torch.Tensor)]
        return rng.random() / (1 + max((sum(size > 1 for size in shape) for shape in shapes), default=0)) ** 2

    numbered = list(enumerate(islice(samples, MOST_SAMPLES_READ)))
    return sorted(sorted(numbered, key=lot)[:count], key=lambda pair: pair[0])


def _operator_cases(name, info, count, rng):
    supported = info.supported_dtypes("cpu")
    others = [dtype for dtype in OTHER_DTYPES if dtype in supported]
    counts = {torch.float32: count} if torch.float32 in supported else {}
    if others:
        counts[rng.choice(others)] = max(count // 4, 1) if counts else count
    for dtype, wanted in counts.items():
        for index, sample in _some(info.sample_inputs("cpu", dtype), wanted, rng):
            label = f"{name} {str(dtype).removeprefix('torch.')} #{index}"
            yield case_of(label, info.op, (sample.input, *sample.args), sample.kwargs, info.name not in UNINITIALISED)


def _module_cases(name, info, count, rng):
    for training in (False, True) if info.train_and_eval_differ else (False,):
        samples = info.module_inputs_func(
            info, device="cpu", dtype=torch.float32, requires_grad=False, training=training
        )
        for index, sample in _some((each for each in samples if each.forward_input), count, rng):
            made, called = sample.constructor_input, sample.forward_input
            module = info.module_cls(*made.args, **made.kwargs).train(training)
            yield case_of(f"{name} {'train' if training else 'eval'} #{index}", module, called.args, called.kwargs)


def entries() -> dict[str, Callable[[int, random.Random], Iterator[Case]]]:
    """For each operator and module, a function from a number of samples and a source of randomness to its cases."""
    from torch.testing._internal import common_methods_invocations as database
    from torch.testing._internal.common_modules import module_db

    # OpInfo seeds each random call, which would hide one that a system froze.
    database.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)
    operators = {".".join(filter(None, (info.name, info.variant_test_name))): info for info in database.op_db}
    return {
        **{name: partial(_operator_cases, name, info) for name, info in operators.items()},
        **{info.name: partial(_module_cases, info.name, info) for info in module_db},
    }
