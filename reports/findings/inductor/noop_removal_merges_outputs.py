"""remove_noop_ops doesn't update its set of output storages, so two copies of one tensor become the same output.

Pass: torch._inductor.fx_passes.post_grad:remove_noop_ops
Effect: silently wrong
Whole pipeline: Yes, with two clones of `x @ x`.
Tracker: None found. https://github.com/pytorch/pytorch/issues/88813 (closed) has the same symptom.

In torch 2.13.0, a function that returns two clones of an intermediate tensor returns one tensor twice after
`remove_noop_ops`, so a caller that writes to one result changes the other. `round` and `floor` of an integer tensor do
the same. The pass, in post_grad.py, keeps a copy whose source is an output, but it collects `output_storages` once, at
the start. When it replaces an output with its source, it should add the storage of the source to that set.
"""

import torch
from torch._inductor.fx_passes.post_grad import remove_noop_ops
from torch.fx.experimental.proxy_tensor import make_fx


def net(x):
    hidden = x + 1
    return hidden.clone(), hidden.clone()


def main():
    x = torch.zeros(4)
    module = make_fx(net, tracing_mode="fake")(x)
    remove_noop_ops(module.graph)
    module.recompile()
    first, second = module(x)
    first.add_(1)
    torch.testing.assert_close(second, net(x)[1])


if __name__ == "__main__":
    main()
