"""`check_pass` and `assert_equivalent`."""

import copy
import os
import random
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import hypothesis
import torch

from fxgen.program.running import plain_cond
from fxlab import pytest_plugin
from fxlab.engine import devices
from fxlab.engine.campaign import Campaign
from fxlab.engine.executors import executor
from fxlab.engine.job import Job, seconds
from fxlab.engine.plan import plans
from fxlab.engine.results import Finding, Result
from fxlab.engine.store import Store
from fxlab.errors import Counterexample, NeverFired, UsageError
from fxlab.oracles.equivalence import Comparison
from fxlab.oracles.health import health, lint
from fxlab.oracles.names import as_names, select
from fxlab.oracles.observation import Probe, Runnable, flatten
from fxlab.oracles.state import follow, slots
from fxlab.reporting.text import describe, summary
from fxlab.subjects.loading import as_subject

# The effort for each of a Hypothesis profile's max_examples: its default of 100 gives a minute.
_PROGRAMS_AN_EXAMPLE, _SECONDS_AN_EXAMPLE = 10, 0.6
_PROGRAMS_AFTER_A_FINDING = 6
_FX_FACTOR = 8  # those programs are as cheap as the sketches that the other IRs get besides
_ADVICE = (
    "Check the IR (ir=), show it an example that it rewrites (around=), add its operators "
    "(programs=fxgen.programs(extra_ops=[...])), or give it longer (budget=)."
)


def _effort(job: Job, budget: float | str | None) -> dict[str, Any]:
    (plan,) = plans(job)
    factor = _FX_FACTOR if set(plan.irs) == {"fx"} and not plan.subject._builtin else 1
    effort = {"after_finding": _PROGRAMS_AFTER_A_FINDING * factor}
    if budget is not None:
        return effort | {"seconds": seconds(budget)}
    profile = hypothesis.settings()
    # A derandomized profile must give the same verdict on a slow machine, so the clock has no say.
    clock = {} if profile.derandomize else {"seconds": _SECONDS_AN_EXAMPLE * profile.max_examples}
    return effort | clock | {"programs": _PROGRAMS_AN_EXAMPLE * factor * profile.max_examples}


def _default_seed() -> int:
    if pytest_plugin.forced_seed is not None:
        return pytest_plugin.forced_seed
    return 0 if hypothesis.settings().derandomize else random.SystemRandom().randrange(2**31)


def check_pass(
    my_pass: Any,
    programs: Any = None,
    *,
    ir: str | Callable[..., Any] | None = None,
    around: Any = None,
    device: str | torch.device = "cpu",
    allow: str | Iterable[str] = (),
    also: str | Iterable[str] = (),
    budget: float | str | None = None,
    seed: int | None = None,
) -> Result:
    """Looks for a program on which the pass differs from eager.

    Args:
        my_pass: a pass, a list of passes, a `Subject`, or a built-in subject's name.
        programs: a strategy from `fxgen.programs()`, to narrow or extend what is generated.
        ir: "fx", "aten", "export", "core", "dynamo" or a capture function. By default the subject's own, or "export".
        around: `(module, args)`, an example to vary.
        allow: default oracles to waive. also: optional oracles to add.
        budget: seconds, or a time such as "5m". By default the active Hypothesis profile decides.

    Raises:
        Counterexample: it differs, or raises. NeverFired: the check showed nothing.
    """
    __tracebackhide__ = True
    subject = my_pass if isinstance(my_pass, str) else as_subject(my_pass)
    seed = _default_seed() if seed is None else seed
    job = Job((subject,), ir, str(device), as_names(allow), as_names(also), around, programs, seed)
    store = Store(Path(os.environ.get("FXLAB_DIR", ".fxlab")).absolute())
    campaign = Campaign(job, earlier=store.stored_findings(), **_effort(job, budget))
    (result,) = campaign.results
    if result.unavailable:
        raise UsageError(f"{result.subject} can't run here: {result.unavailable}")

    def keep(finding: Finding) -> None:
        try:
            store.save_finding(finding)
        except OSError as error:
            warnings.warn(f"can't save the reproducer in {store.folder}: {error.strerror}", stacklevel=2)

    with executor(job) as inline:
        campaign.run(inline, keep, lambda: None)
    pytest_plugin.record(summary(result))
    if result.findings:
        raise Counterexample("\n\n".join([*map(describe, result.findings), summary(result)]), result)
    if result.inconclusive:
        raise NeverFired(f"{result.subject}: {result.inconclusive} (seed {seed}). {_ADVICE}", result)
    return result


def _copied(value: Any) -> Any:
    """Inputs with their strides and shared storage, but no autograd history."""
    memo = {id(x): x.detach() for _, x in flatten(value) if isinstance(x, torch.Tensor)}
    return copy.deepcopy(value, dict(zip(memo, copy.deepcopy(list(memo.values())))))


def assert_equivalent(
    reference: Callable[..., Any],
    transformed: Callable[..., Any],
    args: Sequence[Any] | torch.Tensor,
    kwargs: Mapping[str, Any] | None = None,
    *,
    allow: str | Iterable[str] = (),
    also: str | Iterable[str] = (),
) -> None:
    """Raises `Counterexample` unless `transformed` does what `reference` does on these arguments.

    Each is called three times on copies of the arguments. Their tensors and the random state are put back.
    """
    __tracebackhide__ = True
    oracles = select(allow, also)
    inputs = ((args,) if isinstance(args, torch.Tensor) else tuple(args), dict(kwargs or {}))
    device = next((str(x.device) for _, x in flatten(inputs) if isinstance(x, torch.Tensor) and x.is_cuda), "cpu")
    state, own = slots(reference, "eager"), slots(transformed, "graph")
    eager = Runnable(reference, state, context=plain_cond)
    opaque = hasattr(transformed, "_orig_mod") or hasattr(transformed, "_torchdynamo_orig_callable")
    graph = Runnable(transformed, follow(state, own), list(own.values()), compiled=opaque)
    # "breaking", so that where the reference raises, the other must too.
    probes = [Probe(lambda: _copied(inputs), seed, "breaking") for seed in (1, 2, 3)]
    with devices.comparable(device):
        found = list(Comparison(eager, graph, probes, oracles).mismatches())
        if "gradients" in oracles and not found:
            probes = [probes[0]._replace(role="example")]
            found = list(Comparison(eager, graph, probes, oracles, gradients=True).mismatches())
        if "health" in oracles and not found:
            flat = [value for _, value in flatten(_copied(inputs))]
            found = [broken] if (broken := lint(transformed)) else list(health(transformed, flat))
            graph.reset()
    if found:
        raise Counterexample(f"{found[0].kind}: {found[0].message}\n{found[0].traceback}".rstrip())
