import torch

from fxlab.oracles.state import slots


def test_a_buffer_that_a_call_resized_is_put_back():
    net = torch.nn.Module()
    net.register_buffer("counts", torch.arange(3.0))
    (slot,) = slots(net, "net").values()
    net.counts.resize_(5)
    slot.restore()
    assert net.counts.tolist() == [0, 1, 2]
