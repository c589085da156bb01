"""What does one runtime assert add to a call?"""

import copy
import timeit

import torch
from torch.fx.experimental.proxy_tensor import make_fx

from fxlab.passes import insert_runtime_asserts


def scaled(x, counts):
    for index in range(counts.shape[0]):
        count = counts[index].item()
        torch._check(count % 2 == 0)
        x = x * count
    return x


def microseconds(gm, args, rounds):
    return min(timeit.repeat(lambda: gm(*args), number=10, repeat=rounds)) * 1e5


def main(rounds=100):
    print("asserts  without (us)  with (us)  each (us)")
    for checks in (2, 8, 32):
        args = torch.ones(8), torch.full((checks,), 2)
        gm = make_fx(scaled, tracing_mode="symbolic")(*args)
        plain = torch.fx.GraphModule(gm, copy.deepcopy(gm.graph))
        added = len(insert_runtime_asserts(gm, gm.shape_env).added)
        without, with_asserts = microseconds(plain, args, rounds), microseconds(gm, args, rounds)
        print(f"{added:7}  {without:12.1f}  {with_asserts:9.1f}  {(with_asserts - without) / added:9.2f}")


if __name__ == "__main__":
    main()
