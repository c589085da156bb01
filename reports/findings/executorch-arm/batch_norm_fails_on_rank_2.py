"""FuseBatchNorm2dPass turns a batch norm into a 2-D convolution whenever its input's rank isn't 3.

Pass: executorch.backends.arm._passes.fuse_batch_norm2d_pass:FuseBatchNorm2dPass
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, lowering `Linear` followed by `BatchNorm1d` raises "Expected 4-dimensional input for 4-dimensional
weight [3, 1, 1, 1], but got 2-dimensional input". The partitioner delegates a batch norm on a matrix, but `call` in
fuse_batch_norm2d_pass.py builds its identity convolution only for ranks 3 and 4. It should reshape such an input, or
the partitioner should reject it.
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
    net, inputs = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3)).eval(), (torch.randn(2, 3),)
    net(*inputs)
    try:
        lower(net, inputs)
    except Exception as error:
        raise AssertionError("eager runs the model, but lowering it raises") from error


if __name__ == "__main__":
    main()
