"""Known findings in `torch.utils.module_tracker`.

In backward it enters a module from a hook on the outputs, and leaves it from a hook on the positional inputs. Each
signature names the calls for which one of those hooks fires at the wrong time.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from fxgen import Program
from fxgen.toolkit import plain_cond
from fxlab.known.facts import storage
from fxlab.known.records import Evidence, Known
from fxlab.oracles.mismatch import Symptom

_TRACKER = ("torch-tracker",)


@dataclass
class _ModuleCall:
    inputs: list[torch.Tensor]  # those that need a gradient, and likewise the outputs
    follows_input: bool  # no autograd node lies between its only input and itself
    versions: list[int]  # of the inputs, on entry
    outputs: list[torch.Tensor] = field(default_factory=list)
    returns_old_tensor: bool = False
    writes_view: bool = False


def _differentiable(values: Any) -> list[torch.Tensor]:
    return [x for x in tree_leaves(values) if isinstance(x, torch.Tensor) and x.requires_grad]


@lru_cache(maxsize=1)
def _calls(program: Program) -> dict[str, list[_ModuleCall]]:
    """Each module's calls in a training step."""
    net, (args, kwargs) = program.module(), program.example()
    written = {step.writes for step in program.steps}
    inputs = dict(zip((leaf.id for leaf in program.input_leaves()), (*args, *kwargs.values())))
    frozen = {storage(value) for key, value in inputs.items() if key in written}
    for value in inputs.values():
        value.requires_grad_(value.is_floating_point() and storage(value) not in frozen)
    calls: dict[str, list[_ModuleCall]] = defaultdict(list)
    clock = torch.autograd._get_sequence_nr
    entered, start = {}, clock()

    def born(x: torch.Tensor) -> int:
        return x.grad_fn._sequence_nr() if x.grad_fn else start - 1

    def enter(name: str, module: Any, given: Any) -> None:
        inputs, entered[name] = _differentiable(given), clock()
        calls[name].append(
            _ModuleCall(inputs, all(born(x) == clock() - 1 for x in inputs), [x._version for x in inputs])
        )

    def leave(name: str, module: Any, given: Any, result: Any) -> None:
        call = calls[name][-1]
        call.outputs = _differentiable(result)
        call.returns_old_tensor = any(born(x) < entered[name] for x in call.outputs)
        call.writes_view = any(x._is_view() and x._version > old for x, old in zip(call.inputs, call.versions))

    for path, module in net.named_modules(prefix=type(net).__name__):
        module.register_forward_pre_hook(partial(enter, path))
        module.register_forward_hook(partial(leave, path))
    with torch.random.fork_rng([]), torch.enable_grad(), plain_cond():
        net(*args, **kwargs)
    return calls


def _wrong(e: Evidence, phase: str) -> tuple[set[str], set[str]]:
    """The modules that an operator of this phase shouldn't have been charged to, and those that it should."""
    if not e.shows(Symptom.ATTRIBUTION):
        return set(), set()
    mistake = e.mismatch.details
    too_much, too_little = set(mistake.charged) - set(mistake.owners), set(mistake.owners) - set(mistake.charged)
    # It is backward that keeps a module entered while a checkpoint inside it is recomputed.
    found = "backward" if mistake.phase == "recomputed" and not too_much else mistake.phase
    return (too_much, too_little) if found == phase else (set(), set())


def _left_early(e: Evidence) -> list[str]:
    return e.mismatch.details.left_early if e.shows(Symptom.ATTRIBUTION) else []


def _in_style(e: Evidence, style: str) -> bool:
    return e.shows(Symptom.ATTRIBUTION) and e.mismatch.details.style == style


def _mischarged(e: Evidence, *, extra: bool, because: Callable[[list[_ModuleCall]], bool]) -> bool:
    """Whether backward charged a module too much, or too little, whose calls are as `because` says."""
    too_much, too_little = _wrong(e, "backward")
    wrong, calls = too_much if extra else too_little, _calls(e.program)
    return any(because(calls[name]) for name in wrong if name in calls)


def _too_much(because: Callable[[_ModuleCall], bool]) -> Callable[[Evidence], bool]:
    return partial(_mischarged, extra=True, because=lambda calls: any(map(because, calls)))


def _leaf_input(e: Evidence) -> bool:
    """A leaf's gradient is accumulated ahead of all other work."""
    left = [_calls(e.program)[name][0] for name in _left_early(e)]
    return any(x.is_leaf for call in left for x in call.inputs)


def _several_outputs(e: Evidence) -> bool:
    several = _mischarged(e, extra=False, because=lambda calls: len(set(map(id, calls[0].outputs))) > 1)
    return several and not _left_early(e)


def _in_place_write(e: Evidence) -> bool:
    writes_intermediate = any(ran.step.writes not in e.facts.inputs | e.facts.weights for ran in e.facts.writes)
    return writes_intermediate and bool(_wrong(e, "backward")[1]) and not _left_early(e)


def _caught_exception(e: Evidence) -> bool:
    """Forward is charged to the module that raised, or to one around it."""
    raiser = [name for name, _ in e.program.module().named_modules(prefix="Net")][-1]
    too_much, too_little = _wrong(e, "forward")
    stale = bool(too_much) and all(f"{raiser}.".startswith(f"{name}.") for name in too_much)
    return _in_style(e, "after an exception") and stale and not too_little


def _stopped_recomputation(e: Evidence) -> bool:
    """A checkpoint ends its recomputation with an exception, inside one module and those around it."""
    too_much, too_little = _wrong(e, "backward")
    innermost = max(too_much, key=len, default="")
    nested = bool(too_much) and all(f"{innermost}.".startswith(f"{name}.") for name in too_much)
    return _in_style(e, "checkpoint") and nested and not too_little


def _recomputation(e: Evidence) -> bool:
    too_much, too_little = _wrong(e, "recomputed")
    return bool(too_much) and not too_little


KNOWN = (
    Known("tracker_input_without_gradient", _TRACKER, _too_much(lambda call: not call.inputs)),
    Known("tracker_returned_input", _TRACKER, _too_much(lambda call: call.returns_old_tensor)),
    Known("tracker_shared_input", _TRACKER, _too_much(lambda call: not call.follows_input)),
    Known("tracker_repeated_module", _TRACKER, partial(_mischarged, extra=False, because=lambda calls: len(calls) > 1)),
    Known("tracker_several_outputs", _TRACKER, _several_outputs),
    Known("tracker_leaf_input", _TRACKER, _leaf_input),
    Known("tracker_autograd_grad", _TRACKER, lambda e: e.raised("A leaf node was passed", "grad")),
    Known("tracker_checkpoint_recomputation", _TRACKER, _recomputation),
    Known("tracker_caught_exception", _TRACKER, lambda e: _caught_exception(e) or _stopped_recomputation(e)),
    Known(
        "tracker_view_without_grad_mode",
        _TRACKER,
        lambda e: e.raised("Expected gradient function to be set", "module_tracker.py"),
    ),
    Known("tracker_recursion", _TRACKER, in_contract=False),
    Known("tracker_shared_module_name", _TRACKER, in_contract=False),
    Known("tracker_in_place_write", _TRACKER, _in_place_write),
    Known("tracker_written_view_input", _TRACKER, _too_much(lambda call: call.writes_view)),
)
