"""DecomposeAnyPass takes `dim=None` for a single dimension instead of all of them.

Pass: executorch.backends.arm._passes.decompose_any_pass:DecomposeAnyPass
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, lowering `torch.any(mask, keepdim=True)` raises "aten::any() Expected a value of type 'int' for
argument 'dim' but instead found type 'NoneType'". The call is `any.dims(mask, None, True)`, and `call` in
decompose_any_pass.py wraps the None in a list. It should reduce every dimension, as it does for `any.default`.
"""

import torch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower


class Net(torch.nn.Module):
    def forward(self, mask):
        return torch.any(mask, keepdim=True)


def lower(net, inputs):
    partitioner = TOSAPartitioner(TosaCompileSpec("TOSA-1.0+FP"))
    config = EdgeCompileConfig(_check_ir_validity=False)
    program = torch.export.export(net, inputs)
    return to_edge_transform_and_lower(program, partitioner=[partitioner], compile_config=config).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(3, 2) > 0,)
    net(*inputs)
    try:
        lower(net, inputs)
    except Exception as error:
        raise AssertionError("eager runs the model, but lowering it raises") from error


if __name__ == "__main__":
    main()
