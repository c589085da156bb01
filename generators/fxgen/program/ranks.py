"""Four ranks in one process, with no sockets and no threads. A program's source embeds this if it has a collective."""

from typing import Any

import torch


class SimulatedWork(torch.distributed.Work):
    """A collective's results arrive only when they are waited for."""

    def __init__(self, outputs: Any, results: Any) -> None:
        super().__init__()
        self.outputs, self.results = outputs, results

    def wait(self, timeout: Any = None) -> bool:
        for output, result in zip(self.outputs, self.results):
            output.data.copy_(result.reshape(output.shape))
        return True


class SimulatedGroup(torch.distributed.ProcessGroup):
    """Pairs each rank with the one that differs from it in `bit`. A peer that hasn't run sends what this rank does."""

    def __init__(self, bit: int) -> None:
        super().__init__(0, 2)  # type: ignore[call-arg,arg-type]
        self.bit, self.running = bit, 0
        self.sent: dict[int, list[Any]] = {}  # by rank, in its latest run

    def exchange(self, outputs: Any, inputs: Any, combine: Any) -> Any:
        """`combine` takes both ranks' tensors, stacked, and this rank's place in the pair."""
        own = [x.detach().clone() for x in inputs]
        earlier, peers = self.sent.get(self.running, []), self.sent.get(self.running ^ self.bit, [])
        theirs = peers[len(earlier)] if len(earlier) < len(peers) else own
        earlier.append(own)
        place = int(self.running & self.bit > 0)
        results = [combine(torch.stack((y, x) if place else (x, y)), place) for x, y in zip(own, theirs)]
        for output in outputs:
            output.data.zero_()
        return SimulatedWork(outputs, results)

    @staticmethod
    def reduced(both: torch.Tensor, options: Any) -> torch.Tensor:
        ways = {"SUM": torch.sum, "AVG": torch.mean, "MAX": torch.amax, "MIN": torch.amin, "PRODUCT": torch.prod}
        return ways[options.reduceOp.op.name](both, 0)  # type: ignore[operator]

    def allreduce(self, tensors: Any, options: Any) -> Any:  # type: ignore[override]
        return self.exchange(tensors, tensors, lambda both, place: self.reduced(both, options))

    def broadcast(self, tensors: Any, options: Any) -> Any:  # type: ignore[override]
        return self.exchange(tensors, tensors, lambda both, place: both[options.rootRank])

    def all_gather_single_coalesced(self, outputs: Any, inputs: Any, options: Any) -> Any:  # type: ignore[override]
        return self.exchange(outputs, inputs, lambda both, place: both)

    def all_gather_single(self, output: Any, x: Any, options: Any) -> Any:  # type: ignore[override]
        return self.all_gather_single_coalesced([output], [x], options)

    def reduce_scatter_single_coalesced(self, outputs: Any, inputs: Any, options: Any) -> Any:  # type: ignore[override]
        return self.exchange(outputs, inputs, lambda both, place: self.reduced(both, options).chunk(2)[place])

    def all_to_all_single(self, output: Any, x: Any, *sizes_and_options: Any) -> Any:  # type: ignore[override]
        return self.exchange([output], [x], lambda both, place: both.chunk(2, 1)[place])

    allreduce_coalesced = allreduce  # type: ignore[assignment]
    # Their names before torch 2.13.
    allgather_into_tensor_coalesced = all_gather_single_coalesced  # type: ignore[assignment]
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced  # type: ignore[assignment]
    alltoall_base = all_to_all_single  # type: ignore[assignment]


def join_ranks() -> Any:
    """Gives the groups "rows" and "columns". Torch's registry doesn't keep them alive, so its module does."""
    groups = vars(torch.distributed).setdefault("simulated_groups", [])
    for name, bit in () if groups else (("rows", 1), ("columns", 2)):
        groups.append(SimulatedGroup(bit))
        torch._C._distributed_c10d._register_process_group(name, groups[-1])  # type: ignore[arg-type]
    return groups


def on_ranks(function: Any, state: Any = ()) -> Any:
    """The function as rank 0 calls it. The others get the same inputs, rolled, and none of their writes stay.

    Ranks take turns, and each round settles at least one more collective.
    """
    groups, state = join_ranks(), list(state)

    def turn(rank: int, args: Any, kwargs: Any) -> Any:
        for group in groups:
            group.running, group.sent[rank] = rank, []
        return function(*args, **kwargs)

    def rehearse(rank: int, inputs: Any) -> None:
        def rolled(x: torch.Tensor) -> torch.Tensor:
            return torch.empty_like(x).copy_(x.detach().flatten().roll(rank).view(x.shape))

        saved = [x.detach().clone() for x in state]
        with torch.random.fork_rng([]):
            turn(rank, *torch.utils._pytree.tree_map_only(torch.Tensor, rolled, inputs))
        for x, value in zip(state, saved):
            distinct = tuple(slice(None if stride else 1) for stride in x.stride())  # it may be an expanded view
            x.data[distinct].copy_(value[distinct])

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            rehearse(0, (args, kwargs))
            for rank in (3, 2, 1, 0) * sum(len(group.sent[0]) for group in groups):
                rehearse(rank, (args, kwargs))
            return turn(0, args, kwargs)
        finally:
            for group in groups:
                group.running, group.sent = 0, {}

    return call
