"""FuseBatchNorm2dPass reads the metadata of a convolution that it has just made without any.

Pass: executorch.backends.arm._passes.fuse_batch_norm2d_pass:FuseBatchNorm2dPass
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, lowering two consecutive batch norms, with no convolution before them, raises "KeyError: 'val'".
`call` in fuse_batch_norm2d_pass.py replaces the first with a new convolution that has no `meta["val"]`, and then asks
for that node's dtype when it reaches the second. It should give the new node a value, or take the dtype from the batch
norm.
"""

import torch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower


def lower(net, inputs):
    partitioner = TOSAPartitioner(TosaCompileSpec("TOSA-1.0+FP"))
    config = EdgeCompileConfig(_check_ir_validity=False)
    program = torch.export.export(net, inputs)
    return to_edge_transform_and_lower(program, partitioner=[partitioner], compile_config=config).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = (
        torch.nn.Sequential(torch.nn.BatchNorm2d(3), torch.nn.BatchNorm2d(3)).eval(),
        (torch.randn(1, 3, 4, 4),),
    )
    net(*inputs)
    try:
        lower(net, inputs)
    except Exception as error:
        raise AssertionError("eager runs the model, but lowering it raises") from error


if __name__ == "__main__":
    main()
