"""DecomposeCumsumPass convolves in the input's dtype and ignores the `dtype` argument.

Pass: executorch.backends.arm._passes.decompose_cumsum_pass:DecomposeCumsumPass
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, `mask.cumsum(1, dtype=torch.float32)` on a bool or int32 tensor is delegated and then fails with
"Unsupported input dtype". `call` in decompose_cumsum_pass.py takes the kernel's dtype from the input and never casts,
so the convolution is in bool or int32. It should first cast the input to the dtype of the node's result.
"""

import torch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower


class Net(torch.nn.Module):
    def forward(self, mask):
        return mask.cumsum(1, dtype=torch.float32)


def lower(net, inputs):
    partitioner = TOSAPartitioner(TosaCompileSpec("TOSA-1.0+FP+INT"))
    config = EdgeCompileConfig(_check_ir_validity=False)
    program = torch.export.export(net, inputs)
    return to_edge_transform_and_lower(program, partitioner=[partitioner], compile_config=config).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(2, 3) > 0,)
    net(*inputs)
    try:
        lower(net, inputs)
    except Exception as error:
        raise AssertionError("eager runs the model, but lowering it raises") from error


if __name__ == "__main__":
    main()
