"""Sketches of the stages: a recording stands in for Dynamo and AOTAutograd, and only Inductor's rewrites are run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import fx

from fxlab.hosts.inductor.recording import record_aten
from fxlab.hosts.inductor.routes import as_custom_pass, needs_lowering
from fxlab.hosts.inductor.training import Trained, partitioned
from fxlab.irs.dynamo_sketch import Recording, SketchedCompiler
from fxlab.irs.sketch import _fake_mode
from fxlab.irs.staging import Stage

_SKETCHES_A_CAPTURE = 150


def _decompositions() -> Any:
    from torch._inductor.decomposition import decompositions

    return decompositions


@contextmanager
def _compiling(kind: str) -> Iterator[None]:
    from torch._functorch._aot_autograd.logging_utils import track_graph_compiling
    from torch._inductor.virtualized import V

    with V.set_fake_mode(_fake_mode()), track_graph_compiling(SimpleNamespace(aot_id=0), kind):  # type: ignore[arg-type]
        yield


def _joint_passes(gm: fx.GraphModule) -> None:
    from torch._inductor.fx_passes import joint_graph, post_grad

    post_grad.remove_noop_ops(gm.graph)
    # Folding is slow, and needs a constructor or a product with zero to start from.
    calls = [node for node in gm.graph.nodes if node.op == "call_function"]
    if any(not node.all_input_nodes or (node.target is torch.ops.aten.mul.Tensor and 0 in node.args) for node in calls):
        joint_graph.constant_fold_uniform_value(gm)
    for patterns in joint_graph.pass_patterns:
        patterns.apply(gm.graph)


def _post_grad_passes(gm: fx.GraphModule) -> None:
    from torch._inductor.fx_passes import post_grad

    post_grad.remove_noop_ops(gm.graph)
    for patterns in post_grad.pass_patterns:
        patterns.apply(gm.graph)


class SketchedHost(SketchedCompiler):
    def __init__(self, stage: str, *compiler: Any, off: Sequence[str] = ()) -> None:
        super().__init__(*compiler)
        self.stage, self.off, self.trains = stage, off, stage != "pre-grad"

    def compile(self, recording: Recording) -> Any:
        return self._trained(recording) if recording.differentiable else self._inferred(recording.gm)

    def record(self, training: bool) -> Recording:
        if self.stage == "pre-grad":
            return super().record(training)
        decompositions = dict if self.stage == "backward" else _decompositions
        return record_aten(self.net, self.example(), self.weights, decompositions, training)

    def _hook(self, stage: str, gm: fx.GraphModule) -> None:
        from torch._inductor.pattern_matcher import stable_topological_sort

        if stage == self.stage:
            as_custom_pass(self.backend)(gm.graph)
            stable_topological_sort(gm.graph)

    def _joint(self, gm: fx.GraphModule, kind: str) -> None:
        with _compiling(kind), _fake_mode():
            self._hook("joint-pre", gm)
            if "joint" not in self.off:
                _joint_passes(gm)
            self._hook("joint", gm)

    def _post_grad(self, gm: fx.GraphModule, kind: str) -> fx.GraphModule:
        from torch._inductor.fx_passes.post_grad import view_to_reshape

        view_to_reshape(gm)
        with _compiling(kind):
            self._hook("post-grad-pre", gm)
            if self.stage == "post-grad" and "post-grad" not in self.off:
                _post_grad_passes(gm)
            self._hook("post-grad", gm)
        if needs_lowering(gm):
            raise NotImplementedError("a lowering pattern has matched")
        return gm

    def _inferred(self, gm: fx.GraphModule) -> Callable[..., Any]:
        if self.stage == "pre-grad":
            with _compiling(""):
                self._hook("pre-grad", gm)
            return gm
        if self.stage != "backward":
            self._joint(gm, "inference")
            self._post_grad(gm, "inference")
        return torch.no_grad()(lambda *inputs: gm(*inputs))

    def _trained(self, recording: Recording) -> Callable[..., Any]:
        gm, differentiable = recording.gm, recording.differentiable
        if self.stage != "backward":
            self._joint(gm, "joint")
        primals = len(gm.graph.find_nodes(op="placeholder")) - len(differentiable)
        forward, backward = partitioned(gm, primals)
        if self.stage == "backward":
            inputs = [node.meta["val"] for node in backward.graph.find_nodes(op="placeholder")]
            graphs = forward, self.backend(backward, inputs)
        else:
            graphs = self._post_grad(forward, "forward"), self._post_grad(backward, "backward")
        count = sum(isinstance(leaf, torch.Tensor) for leaf in recording.leaves)
        return partial(Trained.apply, graphs, count, differentiable)


def with_sketch(stage: Stage) -> Stage:
    """No reproducer ever needs a sketch, so its route has a signature of its own."""
    route = partial(SketchedHost, stage.name)
    sketch = replace(stage, name=f"sketch of {stage.name}", route=route, cost=4, symbolic=False, screens=True)
    return replace(stage, sketch=sketch, sketches_a_capture=_SKETCHES_A_CAPTURE)
