"""Each operation is charged to the right modules. Totals alone would show nothing."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint, set_checkpoint_early_stop
from torch.utils.flop_counter import FlopCounterMode

from fxlab.models import HUGGING_FACE, MODELS
from fxlab.tracing import ModuleTracker


class Matmuls(TorchDispatchMode):
    """Counts matrix products by their exact set of parents, written as one string without the "Net." prefix."""

    def __init__(self, tracker):
        super().__init__()
        self.tracker = tracker
        self.forward, self.backward = Counter(), Counter()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **(kwargs or {}))
        if op is torch.ops.aten.mm.default:
            names = self.tracker.parents
            names.remove("Global")
            counts = self.backward if self.tracker.is_bw else self.forward
            counts[" ".join(name.removeprefix("Net.") for name in sorted(names))] += 1
        return result


class Net(nn.Module):
    def __init__(self, body, **parts):
        super().__init__()
        self.body = body
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *args):
        return self.body(self, *args)


def linear():
    return nn.Linear(4, 4, bias=False)


def two_layers(body):
    return Net(body, a=linear(), b=linear(), w=nn.Parameter(torch.randn(4, 4)))


def leaf():
    return torch.randn(2, 4, requires_grad=True)


def step(net):
    with ModuleTracker() as tracker, Matmuls(tracker) as matmuls:
        net(leaf()).sum().backward()
        assert tracker.parents == {"Global"}
    return matmuls


def on_another_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


@pytest.mark.parametrize(
    ("body", "forward"),
    [
        (lambda m, x: m.a(x) + m.b(x), {"Net a": 1, "Net b": 1}),
        (lambda m, x: m.a(m.a(x)), {"Net a": 2}),
        (lambda m, x: m.a(m.b(m.a(x)) @ m.w) + x @ m.w, {"Net a": 2, "Net b": 1, "Net": 2}),
        (lambda m, x: m.b(input=m.a(x).relu_()), {"Net a": 1, "Net b": 1}),
        (lambda m, x, again=True: m.a(m(x, False) if again else x) @ m.w, {"Net a": 2, "Net": 2}),
        (lambda m, x: nn.Sequential(m.a)(x) + m.a(x), {"Net a Sequential": 1, "Net a": 1}),
    ],
    ids=["parallel", "repeated", "interleaved", "keyword and in place", "recursive", "made on the spot"],
)
def test_backward_mirrors_forward(body, forward):
    matmuls = step(two_layers(body))
    assert matmuls.forward == forward
    assert matmuls.backward == {names: 2 * count for names, count in forward.items()}


def test_a_shared_module_has_its_first_name_under_either_parent():
    layer = linear()
    matmuls = step(Net(lambda m, x: m.p(m.q(x)), p=nn.Sequential(layer), q=nn.Sequential(layer)))
    assert matmuls.backward == {"Net p p.0": 2, "Net p.0 q": 2}


def test_a_result_that_leaves_by_the_side_is_charged_where_it_was_made():
    losses = []
    net = two_layers(lambda m, x: losses.append(m.a(x).sum()))
    with ModuleTracker() as tracker, Matmuls(tracker) as matmuls:
        net(leaf())
        losses[0].backward()
    assert matmuls.backward == {"Net a": 2}


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_caught_exception_closes_the_module(error):
    def fail(m, x):
        raise error

    def body(m, x):
        with suppress(error):
            m.failing(x)
        return m.a(x)

    net = Net(body, failing=Net(lambda m, x: m.inner(x), inner=Net(fail)), a=linear())
    assert step(net).backward == {"Net a": 2}
    with ModuleTracker() as tracker:
        with pytest.raises(error):
            net.failing(leaf())
        assert tracker.parents == {"Global"}


def test_an_exception_in_backward_leaves_nothing_open():
    net = two_layers(lambda m, x: m.b(m.a(x)))
    with ModuleTracker() as tracker, Matmuls(tracker) as matmuls:
        with net.b.weight.register_hook(lambda _: 1 / 0), pytest.raises(ZeroDivisionError):
            net(leaf()).sum().backward()
        assert (tracker.parents, tracker.is_bw) == ({"Global"}, False)
        matmuls.backward.clear()
        net(leaf()).sum().backward()
    assert matmuls.backward == {"Net a": 2, "Net b": 2}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
def test_a_view_of_a_parameter_in_every_grad_mode(mode):
    seen = []
    net = Net(lambda m, x: seen.append(tracker.parents))
    table = nn.Parameter(torch.ones(3, 4))
    with mode(), ModuleTracker() as tracker:
        net(table[:1])
    assert seen == [{"Global", "Net"}]


def test_autograd_grad_of_a_leaf():
    net, x = two_layers(lambda m, x: m.a(x) * m.b(x)), leaf()
    with ModuleTracker() as tracker, Matmuls(tracker) as matmuls:
        tracked = torch.autograd.grad(net(x).sum(), x)
    assert matmuls.backward == {"Net a": 1, "Net b": 1}
    torch.testing.assert_close(tracked, torch.autograd.grad(net(x).sum(), x), rtol=0, atol=0)


@pytest.mark.parametrize(("reentrant", "early_stop"), [(True, False), (False, False), (False, True)])
def test_recomputation_is_charged_as_the_forward_was(reentrant, early_stop):
    net = two_layers(lambda m, x: checkpoint(lambda y: m.b(m.a(y @ m.w)), x, use_reentrant=reentrant))
    with set_checkpoint_early_stop(early_stop):
        matmuls = step(net)
    assert matmuls.backward == {"Net": 3, "Net a": 3, "Net b": 2 if early_stop else 3}


@pytest.mark.parametrize("outer", [True, False])
@pytest.mark.parametrize("inner", [True, False])
@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
def test_nested_checkpoints(outer, inner):
    def body(m, x):
        return checkpoint(lambda y: checkpoint(m.a, y @ m.w, use_reentrant=inner), x, use_reentrant=outer)

    with set_checkpoint_early_stop(False):
        matmuls = step(Net(lambda m, x: m.block(x), block=two_layers(body)))
    assert matmuls.backward == {"Net block": 3, "Net block block.a": 4}


@pytest.mark.parametrize("run", [lambda work: work(), on_another_thread], ids=["same thread", "another thread"])
def test_double_backward_when_nobody_watched_the_first(run):
    net, x = two_layers(lambda m, x: m.b(m.a(x).tanh()).tanh()), leaf()
    with ModuleTracker() as tracker:
        y = net(x).sum()
        (slope,) = run(lambda: torch.autograd.grad(y, x, create_graph=True))
        with Matmuls(tracker) as matmuls:
            slope.square().sum().backward()
    # Each layer has one product in forward and one in the first backward, and each of those has two gradients.
    assert matmuls.backward == {"Net a": 4, "Net b": 4}


def test_a_gradient_taken_inside_forward():
    def body(m, x):
        (force,) = torch.autograd.grad(m.a(x).tanh().sum(), x, create_graph=True)
        return m.b(force)

    matmuls = step(two_layers(body))
    assert matmuls.forward == {"Net a": 1, "Net b": 1}
    assert matmuls.backward == {"Net a": 5, "Net b": 2}


def test_torch_func_transforms():
    net, x = two_layers(lambda m, x: m.a(x).tanh() + m.b(x)), leaf()
    with ModuleTracker() as tracker, Matmuls(tracker) as matmuls:
        torch.func.grad(lambda x: net(x).sum())(x.detach())
    assert matmuls.backward == {"Net a": 1, "Net b": 1}


def test_old_graphs_are_remembered_across_steps_and_entries():
    net = two_layers(lambda m, x, name: getattr(m, name)(x))
    before = net(leaf(), "a").sum()
    tracker = ModuleTracker()
    with tracker:
        losses = [(name, net(leaf(), name).sum()) for name in "abbabaab"]
    for name, loss in losses:
        with tracker, Matmuls(tracker) as matmuls:
            loss.backward()
        assert matmuls.backward == {f"Net {name}": 2}
    with tracker, Matmuls(tracker) as matmuls:
        before.backward()
    assert matmuls.backward == {"": 2}


def test_a_parameter_gradient_is_accumulated_in_its_owner():
    net, x, seen = two_layers(lambda m, x: m.a(x) @ m.w), leaf(), {}
    with ModuleTracker() as tracker:
        for name, tensor in [("a", net.a.weight), ("w", net.w), ("x", x)]:
            tensor.register_post_accumulate_grad_hook(lambda _, name=name: seen.update({name: tracker.parents}))
        net(x).sum().backward()
    assert seen == {"a": {"Global", "Net", "Net.a"}, "w": {"Global", "Net"}, "x": {"Global"}}


@pytest.mark.parametrize("elsewhere", ["forward", "backward", "both"])
@pytest.mark.parametrize("reentrant", [True, False])
def test_other_threads_whose_node_numbers_collide(elsewhere, reentrant):
    net = two_layers(lambda m, x: m.b(x) + checkpoint(lambda y: m.a(y @ m.w).tanh(), x, use_reentrant=reentrant))

    def backward(y):
        with Matmuls(tracker) as matmuls:
            y.backward(torch.ones_like(y))
        return matmuls.backward

    def home():
        with tracker:
            Net(lambda m, x: [x.sin() for _ in range(50)])(leaf())  # takes the numbers that a new thread will use
            if elsewhere == "forward":
                return backward(on_another_thread(lambda: net(leaf())))
            y = net(leaf())
            return on_another_thread(lambda: backward(y if elsewhere == "backward" else net(leaf())))

    tracker = ModuleTracker()
    assert on_another_thread(home) == {"Net": 3, "Net a": 3, "Net b": 2}


def flops(module, args, tracker=None, *, backward=True):
    counter = FlopCounterMode(display=False)
    counter.mod_tracker = tracker or counter.mod_tracker
    with counter, sdpa_kernel(SDPBackend.MATH):  # attention as plain products
        output = module(*args)
        if backward:
            output.sum().backward()
    return {name: sum(counts.values()) for name, counts in counter.get_flop_counts().items()}


@pytest.mark.parametrize("name", ["transformer-encoder", "conv-bn", *HUGGING_FACE])
def test_real_models_in_the_flop_counter(name):
    if name in HUGGING_FACE:
        pytest.importorskip("transformers")
    module, args = (MODELS | HUGGING_FACE)[name]()
    args = [arg.requires_grad_(arg.is_floating_point()) for arg in args]
    forward = flops(module, args, backward=False)  # PyTorch's tracker is right about a plain forward
    assert len(forward) > 5
    assert flops(module, args, ModuleTracker(), backward=False) == forward
    # Every product and convolution has two gradients of its own cost.
    assert flops(module, args, ModuleTracker()) == {name: 3 * count for name, count in forward.items()}
