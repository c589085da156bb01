"""ConvertToClampPass reads both bounds of `hardtanh`, but the graph leaves out a bound that is the default.

Pass: executorch.backends.arm._passes.convert_to_clamp_pass:ConvertToClampPass
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, lowering `nn.Hardtanh(0, 1)` raises "IndexError: tuple index out of range". The integer 1 is the
schema's default for `max_val`, so the node has only two arguments, and `get_clamp_params` in convert_to_clamp_pass.py
reads `args[2]`. It should default to -1 and 1. `nn.Hardtanh(-1, 1)` fails in the same way in
FuseQuantizedActivationPass. Float bounds are not affected.
"""

import torch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.hardtanh(x, 0, 1)


def lower(net, inputs):
    partitioner = TOSAPartitioner(TosaCompileSpec("TOSA-1.0+FP"))
    config = EdgeCompileConfig(_check_ir_validity=False)
    program = torch.export.export(net, inputs)
    return to_edge_transform_and_lower(program, partitioner=[partitioner], compile_config=config).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(2, 3),)
    net(*inputs)
    try:
        lower(net, inputs)
    except Exception as error:
        raise AssertionError("eager runs the model, but lowering it raises") from error


if __name__ == "__main__":
    main()
