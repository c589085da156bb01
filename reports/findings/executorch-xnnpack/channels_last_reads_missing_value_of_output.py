"""ChannelsLastTaggedReshapePass routes an output through a node without meta["val"], and then reads that key.

Pass: executorch.backends.xnnpack._passes.channels_last_tagged_reshape_pass:ChannelsLastTaggedReshapePass
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, lowering raises `KeyError: 'val'` when one dequantized tensor is both an output of the model and
the input of an operator that needs channels last. XNNPACKQuantizer produces this graph from `y = x + x; return
prelu(y), y`. `insert_copy_q_dq` in channels_last_tagged_reshape_pass.py moves all users of the dequantize node, the
output included, to a new node that has no `meta["val"]`, and `call` reads that key for each output. The fix is to
move only the user that needs channels last, or to record the outputs' memory formats before the graph is changed.
"""

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import XNNPACKQuantizer, get_symmetric_quantization_config
from executorch.exir import to_edge_transform_and_lower
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.prelu = torch.nn.PReLU()

    def forward(self, x):
        y = x + x
        return self.prelu(y), y


def main():
    torch.manual_seed(0)
    x = torch.randn(1, 3, 4, 4)
    quantizer = XNNPACKQuantizer().set_global(get_symmetric_quantization_config())
    prepared = prepare_pt2e(torch.export.export(Net().eval(), (x,)).module(), quantizer)
    prepared(x)
    program = torch.export.export(convert_pt2e(prepared), (x,))
    try:
        to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    except Exception as error:
        raise AssertionError(f"Lowering raises: {error.__cause__ or error!r}") from error


if __name__ == "__main__":
    main()
