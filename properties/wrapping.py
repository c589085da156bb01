"""Generated programs inside what real models have around their operators: regions, hooks, state and TorchScript."""

import types
from dataclasses import dataclass

import torch
from hypothesis import strategies as st
from torch import nn
from torch.utils._pytree import tree_leaves

import fxgen


class Core(nn.Module):
    """Returns a number that has a gradient for `gain`, and the program's results. Wrappers change the number."""

    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, gain, args, kwargs):
        results = [leaf for leaf in tree_leaves(self.net(*args, **kwargs)) if isinstance(leaf, torch.Tensor)]
        return gain * (1 + sum((result != 0).sum() for result in results)).float().rsqrt(), results


class Wrapper(nn.Module):
    def __init__(self, inner, step, device):
        super().__init__()
        self.inner, self.step = inner, step
        self.register_buffer("table", torch.linspace(0.1, 1.3, 4, device=device).view(2, 2))
        self.reverser = nn.Identity()
        self.reverser.register_full_backward_hook(_reverse_gradient)
        self.doubler = nn.Identity()
        self.doubler.register_forward_hook(_double_output)
        self.state = {"seen": torch.zeros(1, device=device), "box": types.SimpleNamespace(total=self.table.sum())}
        self.window = [torch.ones((), device=device) for _ in range(2)]

    def forward(self, gain, args, kwargs):
        number, results = self.step(self, lambda: self.inner(gain, args, kwargs))
        return number + gain, results


def _reverse_gradient(module, inputs, outputs):
    return (-inputs[0],)


def _double_output(module, inputs, output):
    return output * 2


def _rows(x):
    return torch.tensor([x.numel()], device=x.device).sum() + x


def _scaled(x):
    return x.sin() * (x.dim() + 1)


def autocast(self, inner):
    with torch.autocast(self.table.device.type, dtype=torch.bfloat16):
        number, results = inner()
        square = self.table @ self.table
    return number * square.sum(), [*results, square * 2]


def no_grad(self, inner):
    with torch.no_grad():
        return inner()


def enable_grad(self, inner):
    with torch.enable_grad():
        return inner()


def _on_number(change):
    def step(self, inner):
        number, results = inner()
        return change(self, number), results

    return step


def _grow_in_a_dict(self, number):
    self.state["seen"] = torch.cat([self.state["seen"], number.detach()[None]])
    return number + self.state["seen"].sum()


def _add_in_an_object(self, number):
    box = self.state["box"]
    box.total = box.total + number.detach()
    return number * box.total


def _slide_in_a_list(self, number):
    self.window.append(number.detach())
    return number - self.window.pop(0)


STATELESS = {
    "autocast": autocast,
    "no_grad": no_grad,
    "enable_grad": enable_grad,
    "noise": _on_number(lambda self, number: number + torch.rand((), device=number.device)),
    "branch": _on_number(lambda self, number: number * 2 if number.isfinite() else number),
    "forward hook": _on_number(lambda self, number: self.doubler(number)),
    "backward hook": _on_number(lambda self, number: self.reverser(number)),
}
if hasattr(torch.jit, "script"):
    STATELESS |= {
        "script": _on_number(lambda self, number: _SCRIPTS[0](number)),
        "script with a literal": _on_number(lambda self, number: _SCRIPTS[1](number)),
    }
    _SCRIPTS = torch.jit.script(_scaled), torch.jit.script(_rows)
WRAPPERS = STATELESS | {
    "dict": _on_number(_grow_in_a_dict),
    "object": _on_number(_add_in_an_object),
    "list": _on_number(_slide_in_a_list),
}


@dataclass(frozen=True)
class Wrapped:
    program: fxgen.Program
    wrappers: tuple[str, ...]  # innermost first

    def module(self, device):
        module = Core(self.program.module(device))
        for name in self.wrappers:
            module = Wrapper(module, WRAPPERS[name], device)
        return module

    def example(self, device, gain=1.0):
        args, kwargs = self.program.example(device)
        return torch.tensor(gain, device=device, requires_grad=True), args, kwargs


def wrapped_programs(*, state=True, **options):
    """Takes the options of `fxgen.programs`. With `state`, some keep tensors in a list, a dict or an object."""
    names = st.lists(st.sampled_from(list(WRAPPERS if state else STATELESS)), min_size=1, max_size=4)
    return st.builds(Wrapped, fxgen.programs(max_ops=6, **options), names.map(tuple))
