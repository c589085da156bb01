"""A state machine that takes eager and a transformed module through the same life."""

import copy
import io
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from hypothesis import assume, event
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from torch import nn

from fxgen import Program
from fxgen.toolkit import plain_cond
from fxlab.judge.given import judge_given
from fxlab.oracles.interpreting import generators_put_back, seed_generators
from fxlab.oracles.mismatch import Symptom
from fxlab.oracles.observation import copied_inputs, named_leaves, uneven_loss
from fxlab.oracles.table import select

# Whether results share memory, and whether nodes keep their metadata, is for other properties.
_ORACLES = select(["health", "aliasing"])
_LEARNING_RATE = 0.25


def _call(net: nn.Module, args: Any) -> Any:
    with generators_put_back():
        seed_generators(0)
        return net(*copied_inputs(args))


def _descend(net: nn.Module, args: Any) -> None:
    """Gradients are clipped, so that the weights stay finite."""
    net.zero_grad()
    loss = uneven_loss([value for _, value in named_leaves(_call(net, args))])
    if isinstance(loss, torch.Tensor):
        loss.backward()
    if weights := [weight for weight in net.parameters() if weight.grad is not None]:
        for weight in weights:
            weight.grad.nan_to_num_().clamp_(-1, 1)  # type: ignore[union-attr]
        torch.optim.SGD(weights, _LEARNING_RATE).step()


def _checkpoint(net: nn.Module) -> dict[str, torch.Tensor]:
    """Other weights. Each keeps its sign, and one with several names has one value."""
    state = net.state_dict()
    return {
        name: (x.double() * 1.5 + (x == 0) / 2).to(x.dtype) if x.is_floating_point() else x.clone()
        for name, x in state.items()
    }


class ModuleLife(RuleBasedStateMachine):
    """After each step, the transformed module must agree with eager or raise."""

    transform: Callable[[Program], nn.Module]
    capture: Callable[[Program], nn.Module] | None  # gives the module without the transformation
    make_inputs: Callable[[Program], list[Any]]
    device = "cpu"

    def begin(self, program: Program) -> None:
        self.eager, self.inputs = program.module(self.device), type(self).make_inputs(program)
        self.module: Any = type(self).transform(program)
        capture = type(self).capture
        self.untouched: Any = capture and capture(program)
        self.is_over = False  # a step was refused halfway, so the two are no longer alike
        verdict = judge_given(self.eager, self.module, (self.inputs[0], {}), _ORACLES)
        assert not verdict.mismatch, f"at first, {verdict.mismatch.message}"
        assume(verdict.elements_judged)

    def on_both(self, name: str, action: Callable[[nn.Module], Any]) -> None:
        if self.is_over:
            return
        try:
            with plain_cond():
                action(self.eager)
            for net in (self.module, *[self.untouched] * (self.untouched is not None)):
                action(net)
        except Exception:
            self.is_over = True
        event(f"{name}: {'raises' if self.is_over else 'done'}")
        self.forgive_rounding()

    def forgive_rounding(self) -> None:
        """Eager takes over the state that is equal up to rounding, or a difference would grow with every step."""
        ours, theirs = self.eager.state_dict(), self.module.state_dict()
        for x, y in ((ours[name], theirs[name]) for name in ours.keys() & theirs.keys()):
            if x.is_floating_point() and x.itemsize > 1 and (x.shape, x.dtype) == (y.shape, y.dtype):
                slack = 16 * torch.finfo(x.dtype).eps
                x.copy_(torch.where(torch.isclose(x, y, slack, slack), y, x))

    def replace_by(self, name: str, make: Callable[[nn.Module], nn.Module]) -> None:
        try:
            self.module = make(self.module)
        except Exception:
            event(f"{name}: raises")
            return
        event(f"{name}: done")
        with suppress(Exception):
            self.untouched = self.untouched if self.untouched is None else make(self.untouched)

    def agrees(self, args: Any) -> bool:
        """False if it raises, or if the capture is to blame. The state of both is put back."""
        mismatch = judge_given(self.eager, self.module, (args, {}), _ORACLES).mismatch
        raises = mismatch is not None and mismatch.symptom is Symptom.GRAPH_RAISES
        if mismatch and not (raises or mismatch.exemption):
            if self.untouched is None or not judge_given(self.eager, self.untouched, (args, {}), _ORACLES).failed:
                raise AssertionError(mismatch.message)
            event("the untouched graph differs too")
            self.is_over = True
        return not (raises or self.is_over)

    @invariant()
    def agrees_or_raises(self) -> None:
        if not self.is_over:
            self.agrees(self.inputs[0])

    @rule(which=st.integers(0, 2))
    def call(self, which: int) -> None:
        args = self.inputs[which % len(self.inputs)]
        if not self.is_over and self.agrees(args):
            self.on_both("call", torch.no_grad()(lambda net: _call(net, args)))

    @rule()
    def train(self) -> None:
        self.on_both("train", lambda net: net.train())

    @rule()
    def eval(self) -> None:
        self.on_both("eval", lambda net: net.eval())

    @rule(assign=st.booleans())
    def load_state_dict(self, assign: bool) -> None:
        state, held = _checkpoint(self.eager), self.eager.state_dict(keep_vars=True)
        if assign and len(set(map(id, held.values()))) < len(held):
            return  # it would untie eager's shared weights

        def load(net: nn.Module) -> None:
            own = net.state_dict()
            # A graph may keep a shared tensor under only one of its names, and have tensors of its own.
            kept = {id(held[name]) for name in own.keys() & held.keys()}
            given = {name: x.clone() for name, x in state.items() if name in own or id(held[name]) not in kept}
            net.load_state_dict(own | given, assign=assign)

        self.on_both("load_state_dict", load)

    @rule()
    def optimizer_step(self) -> None:
        self.on_both("optimizer step", torch.enable_grad()(lambda net: _descend(net, self.inputs[0])))

    @rule()
    def deepcopy(self) -> None:
        self.replace_by("deepcopy", copy.deepcopy)

    @rule()
    def save_and_load(self) -> None:
        def reloaded(net: nn.Module) -> Any:
            torch.save(net, file := io.BytesIO())
            return torch.load(io.BytesIO(file.getvalue()), weights_only=False)

        self.replace_by("save and load", reloaded)


def machine(programs: st.SearchStrategy[Program], **members: Any) -> type[ModuleLife]:
    @initialize(program=programs)
    def start(self: ModuleLife, program: Program) -> None:
        self.begin(program)

    return type("Life", (ModuleLife,), {"start": start, **members})
