"""Every oracle fails on a deliberately broken subject, and so does the script that it writes."""

from contextlib import contextmanager
from functools import partial

import pytest
import torch
from torch.fx.passes.infra.pass_base import PassResult

import fxlab
from fxlab.subjects import ours
from fxlab.subjects.propagator import Propagator
from fxlab.subjects.tracer import Tracer
from fxlab.subjects.tracker import Tracker
from fxlab.tracing import ModuleTracker
from tests.engine.support import finding_of, only, reproduce

aten = torch.ops.aten


def calls(gm, *targets):
    return [node for node in gm.graph.nodes if node.target in targets]


def wrong_constant(gm):
    ours.fold(gm)
    for name, buffer in gm.named_buffers():
        if "fold" in name and buffer.is_floating_point():
            buffer.add_(0.01)


def widens(gm):
    for node in calls(gm, aten.neg.default):
        node.target, node.kwargs = aten._to_copy.default, {"dtype": torch.float64}


def drops_writes(gm):
    for node in calls(gm, aten.add_.Tensor):
        node.target = aten.add.Tensor


def drops_clones(gm):
    for node in calls(gm, aten.clone.default):
        node.replace_all_uses_with(node.args[0])


def freezes_noise(gm):
    for node in calls(gm, aten.rand_like.default):
        node.target = aten.ones_like.default


def drops_asserts(gm):
    for node in calls(gm, aten._assert_scalar.default):
        gm.graph.erase_node(node)


def bakes_sizes(gm):
    for node in calls(gm, aten.sym_size.int):
        for user in list(node.users):
            user.args = torch.fx.node.map_arg(
                user.args, lambda n, node=node: n.meta["val"].node.hint if n is node else n
            )


def adds_guards(gm):
    for node in calls(gm, aten.neg.default):
        if node.meta["val"].numel() > 9:
            node.meta["large"] = True
        node.meta["seen"] = True


def leaves_stale_meta(gm):
    for node in calls(gm, aten.t.default):
        node.meta["val"] = node.args[0].meta["val"]


def misorders(gm):
    for node in calls(gm, aten.neg.default):
        if node.args[0].op == "call_function":
            node.args[0].prepend(node)


def denies_changes(gm):
    for node in calls(gm, aten.neg.default):
        node.target = aten.negative.default
    return PassResult(gm, False)


def breaks_the_graph(gm):
    for node in calls(gm, aten.reshape.default):
        node.target = aten.view.default


def raises(gm):
    if calls(gm, aten.neg.default):
        raise KeyError("line one\nimport os  # stays text")


def wrap_results(target, gm):
    for node in calls(gm, aten.neg.default):
        with gm.graph.inserting_after(node):
            wrapped = gm.graph.call_function(target, (node,))
        node.replace_all_uses_with(wrapped, delete_user_cb=lambda user, wrapped=wrapped: user is not wrapped)


def subtracts_from_zero(gm):
    for node in calls(gm, aten.neg.default):
        node.target, node.args = aten.rsub.Scalar, (node.args[0], 0)


FLOAT = {"dtypes": [torch.float32]}
BROKEN = [
    ("values", wrong_constant, only("add", "mul", "exp", max_ops=6, **FLOAT), {"ir": "fx"}, "not close"),
    ("structure", widens, only("neg"), {}, "dtype"),
    ("state", drops_writes, only("add_", max_ops=1), {"allow": ["values", "aliasing"]}, "not close|not equal"),
    ("aliasing", drops_clones, only("clone", **FLOAT), {}, "shares memory"),
    ("randomness", freezes_noise, only("rand_like"), {}, "not close"),
    ("checks", drops_asserts, only("item", "check"), {}, "the graph returns"),
    ("sizes", bakes_sizes, only("size", "scale_by_size", symbolic=True), {}, "not close|not equal"),
    ("sizes", adds_guards, only("neg", symbolic=True), {"ir": "aten"}, "adds the guard"),
    ("health", leaves_stale_meta, only("t"), {}, "meta"),
    ("health", misorders, only("neg"), {}, "before it has been defined"),
    ("modified", denies_changes, only("neg"), {}, "reports that it didn't"),
    ("error", breaks_the_graph, only("reshape", "t"), {}, "view size is not compatible"),
    ("exception", raises, only("neg"), {}, "line one"),
    ("gradients", partial(wrap_results, aten.detach.default), only("neg", **FLOAT), {"also": "gradients"}, "not close"),
    ("strides", partial(wrap_results, aten.contiguous.default), only("neg", "t"), {"also": "strides"}, "strides"),
    ("bitwise", subtracts_from_zero, only("neg", **FLOAT), {"also": "bitwise"}, "bit for bit"),
    ("idempotence", partial(wrap_results, aten.alias.default), only("neg"), {"also": "idempotence"}, "second run"),
]


@pytest.mark.parametrize(("kind", "broken", "programs", "options", "reason"), BROKEN, ids=[row[0] for row in BROKEN])
def test_a_broken_pass_fails_for_the_stated_reason(kind, broken, programs, options, reason):
    finding = finding_of(broken, programs, **options)
    assert finding.kind == kind
    assert finding.operators <= 3
    assert pytest.RaisesExc(Exception, match=reason).matches(reproduce(finding))


def needs_an_element(gm):
    """Right for every size that export admits, but `max` fails on an empty tensor."""
    for node in calls(gm, aten.sum.default):
        x = node.args[0]
        if any(isinstance(size, torch.SymInt) for size in x.meta["val"].shape):
            with gm.graph.inserting_before(node):
                gm.graph.call_function(aten.max.default, (x,))


def test_untraced_sizes_reach_what_the_capture_rules_out():
    programs = only("sum", max_ops=1, symbolic=True, **FLOAT)
    finding = finding_of(needs_an_element, programs, also="untraced-sizes")
    assert finding.kind == "sizes"
    assert any(0 in shape for shape in finding.run_sizes)


def inserts_nothing(gm):
    pass


def test_a_no_op_in_place_of_assert_insertion():
    finding = finding_of(fxlab.Subject(inserts_nothing, inserts_asserts=True), only("item", "check"), ir="aten")
    assert (finding.kind, finding.operators) == ("checks", 2)
    assert "the graph returns" in str(reproduce(finding))


def stale_strides(gm, inputs):
    ours.shapes(gm, inputs, "real")
    for node in gm.graph.nodes:
        if node.op.startswith("call") and (meta := node.meta.get("tensor_meta")):
            node.meta["tensor_meta"] = meta._replace(stride=torch.empty(meta.shape).stride(), memory_format=None)


def static_sizes(gm, inputs):
    ours.shapes(gm, inputs, "symbolic")
    for node in gm.graph.nodes:
        if node.op.startswith("call") and (meta := node.meta.get("tensor_meta")):
            node.meta["tensor_meta"] = meta._replace(
                shape=[n if isinstance(n, int) else n.node.hint for n in meta.shape]
            )


def runs_for_real(gm, inputs):
    ours.shapes(gm, inputs, "real")
    gm(*inputs)


@pytest.mark.parametrize(
    ("broken", "programs", "reason"),
    [
        (stale_strides, only("t"), "has stride"),
        (static_sizes, only("neg", symbolic=True), "has shape"),
        (runs_for_real, only("add_"), "propagation changes"),
    ],
)
def test_a_broken_propagator(broken, programs, reason):
    finding = finding_of(Propagator(broken), programs, ir="fx")
    assert reason in finding.message
    assert reason in str(reproduce(finding))


def freezing_tracer(net, args, kwargs):
    from torch.fx.experimental.proxy_tensor import make_fx

    def by_position(*inputs):
        return net(*inputs[: len(args)], **dict(zip(kwargs, inputs[len(args) :])))

    gm = make_fx(by_position)(*args, *kwargs.values())
    return lambda *args, **kwargs: gm(*args, *(kwargs[name] for name in sorted(kwargs)))


def test_a_tracer_that_freezes_sizes_in_silence():
    finding = finding_of(Tracer(freezing_tracer), only("size", "scale_by_size", symbolic=True, **FLOAT))
    assert finding.kind == "sizes"
    assert "not close" in str(reproduce(finding))


class ForgetsBackward:
    """Right in forward, and its totals are right too: everything is charged to "Global"."""

    def __init__(self, inner):
        self.inner = inner

    @property
    def is_bw(self):
        return self.inner.is_bw

    @property
    def parents(self):
        return {"Global", "Net"} if self.is_bw else self.inner.parents


@contextmanager
def forgetful_tracker():
    with ModuleTracker() as inner:
        yield ForgetsBackward(inner)


def test_a_tracker_that_miscounts_backward():
    finding = finding_of(Tracker(forgetful_tracker), only("Linear"))
    assert (finding.kind, finding.operators) == ("attribution", 1)
    assert "backward" in str(reproduce(finding))
