"""ConvertToClampPass gives `relu` the float bound 0.0, which promotes an integer tensor to float32.

Pass: executorch.backends.arm._passes.convert_to_clamp_pass:ConvertToClampPass
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, `torch.relu` on an int32 tensor is delegated and then fails with "Unsupported dtype torch.int32 for
CLAMP", while `x.clamp(min=0)` is lowered correctly. `get_clamp_params` in convert_to_clamp_pass.py returns `(0.0,
None)`, so the clamp's result is float32 and DecomposeTOSAUnsupportedClampPass no longer sees an int32 clamp. It should
return the integer 0.
"""

import torch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower


def lower(net, inputs):
    partitioner = TOSAPartitioner(TosaCompileSpec("TOSA-1.0+FP+INT"))
    config = EdgeCompileConfig(_check_ir_validity=False)
    program = torch.export.export(net, inputs)
    return to_edge_transform_and_lower(program, partitioner=[partitioner], compile_config=config).exported_program()


def main():
    net, inputs = torch.nn.ReLU(), (torch.tensor([-2, 0, 3], dtype=torch.int32),)
    net(*inputs)
    try:
        lower(net, inputs)
    except Exception as error:
        raise AssertionError("eager runs the model, but lowering it raises") from error


if __name__ == "__main__":
    main()
