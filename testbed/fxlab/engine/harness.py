"""Functions that reproducers embed. A script gets those that it calls, and their callees, so it needs only torch."""

from typing import Any

import torch

from fxlab.oracles.observation import uneven_loss


def run(module: Any, call: Any, seed: int, gradients: bool = False) -> Any:
    """The module's result on fresh inputs, and those inputs."""
    args, kwargs = call()
    inputs = [x.requires_grad_(gradients and x.is_floating_point()) for x in (*args, *kwargs.values())]
    torch.manual_seed(seed)
    with torch.set_grad_enabled(gradients):
        return module(*args, **kwargs), inputs


def raises(module: Any, call: Any) -> bool:
    args, kwargs = call()
    try:
        module(*args, **kwargs)
    except Exception:
        return True
    return False


def by_position(module: Any) -> Any:
    return lambda *args, **kwargs: module(*args, *kwargs.values())


def by_keyword(module: Any, leading: int = 0) -> Any:
    """All but the `leading` inputs, in reverse order."""
    return lambda *args, **kwargs: module(
        *args[:leading], **kwargs, **{f"x{i}": args[i] for i in reversed(range(leading, len(args)))}
    )


def gradient(result: Any, source: torch.Tensor) -> torch.Tensor:
    total = uneven_loss(torch.utils._pytree.tree_leaves(result))
    if not isinstance(total, torch.Tensor) or not source.requires_grad:
        return torch.zeros_like(source)
    return torch.autograd.grad(total, source, retain_graph=True, allow_unused=True, materialize_grads=True)[0]


def put_back_state(net: torch.nn.Module, fresh: torch.nn.Module) -> None:
    """Undoes the writes of a run made while capturing."""
    initial = dict(fresh.named_buffers(remove_duplicate=False))
    for name, buffer in net.named_buffers(remove_duplicate=False):
        buffer.data.copy_(initial.get(name, buffer))


def graph_of(captured: Any, lifted: bool) -> Any:
    captured = captured.exported_program() if hasattr(captured, "exported_program") else captured
    return captured.module() if isinstance(captured, torch.export.ExportedProgram) and not lifted else captured


def compiled(net: torch.nn.Module, backend: Any, dynamic_dims: Any) -> Any:
    torch._dynamo.reset()
    function = torch.compile(net, backend=backend, fullgraph=True)

    def call(*args: Any, **kwargs: Any) -> Any:
        for value, dims in zip([*args, *kwargs.values()], dynamic_dims):
            for dim in dims:
                torch._dynamo.maybe_mark_dynamic(value, dim)
        with torch._dynamo.config.patch(capture_scalar_outputs=True, capture_dynamic_output_shape_ops=True):
            return function(*args, **kwargs)

    return call


def shape_env_of(gm: Any) -> Any:
    values = [node.meta.get("val") for node in gm.graph.nodes]
    return next(value.fake_mode.shape_env for value in values if hasattr(value, "fake_mode"))


def structure_of(gm: Any) -> list[Any]:
    position = {node: index for index, node in enumerate(gm.graph.nodes)}
    return [(n.op, str(n.target), str(torch.fx.node.map_arg((n.args, n.kwargs), position.get))) for n in position]


def node_values(gm: torch.fx.GraphModule, inputs: Any) -> Any:
    """(node, result) pairs from a real run."""
    interpreter = torch.fx.Interpreter(gm, garbage_collect_values=False)
    torch.manual_seed(0)
    interpreter.run(*inputs, enable_io_processing=False)
    return interpreter.env.items()


def forget_metadata(gm: torch.fx.GraphModule) -> None:
    for node in gm.graph.nodes:
        for key in ("tensor_meta", "type", "val", "unbacked_bindings"):
            node.meta.pop(key, None)


def snapshot(gm: torch.fx.GraphModule, inputs: Any) -> str:
    return repr([x.tolist() for x in (*gm.buffers(), *inputs, torch.get_rng_state())])


def check_metadata(gm: torch.fx.GraphModule, inputs: Any, name: str, field: str, pick: Any) -> None:
    """Compares one field of a node's metadata with a real run, evaluating symbolic sizes at the inputs' sizes."""
    bindings: dict[Any, int] = {}
    for placeholder, x in zip(gm.graph.find_nodes(op="placeholder"), inputs):
        meta = placeholder.meta.get("tensor_meta")
        for size, value in zip((*meta.shape, *meta.stride) if meta else (), (*x.shape, *x.stride())):
            bindings |= {size.node.expr: value} if isinstance(size, torch.SymInt) else {}
    node, real = next((node, pick(value)) for node, value in node_values(gm, inputs) if node.name == name)
    assert "tensor_meta" in node.meta, f"{name} has no tensor_meta"
    if field == "type":
        assert issubclass(node.meta.get("type", object), torch.Tensor), f"{name} has type {node.meta.get('type')}"
        return
    recorded = getattr(pick(node.meta["tensor_meta"]), field)
    if field == "memory_format":
        assert recorded is None or real.is_contiguous(memory_format=recorded), f"{name} isn't in {recorded}"
        return
    true = real.stride() if field == "stride" else getattr(real, field)
    if field in ("shape", "stride"):
        sizes = [size if isinstance(size, int) else size.node.expr.subs(bindings) for size in recorded]
        true = list(true)
        idle = [
            not getattr(size, "is_number", True) or (field == "stride" and n < 2) for size, n in zip(sizes, real.shape)
        ]
        recorded = [true[dim] if dim < len(idle) and idle[dim] else size for dim, size in enumerate(sizes)]
    assert recorded == true, f"{name} has {field} {recorded} on record, but a real run gives {true}"


def same_step(tracked: torch.nn.Module, eager: torch.nn.Module) -> None:
    results = [[*(p.grad for p in net.parameters()), *net.buffers()] for net in (tracked, eager)]
    torch.testing.assert_close(*results, equal_nan=True)


def limit_memory(megabytes: int) -> None:
    """So that running out fails this script and not the machine."""
    import resource

    with open("/proc/self/statm") as statm:
        used = int(statm.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20), resource.getrlimit(resource.RLIMIT_AS)[1]))


HELPERS = (
    run, raises, by_position, by_keyword, gradient, put_back_state, graph_of, compiled, shape_env_of, structure_of,
    node_values, forget_metadata, snapshot, check_metadata, same_step, limit_memory,
)  # fmt: skip
