"""ConvertMinMaxPass takes an empty list of dimensions for none of them, while it means all of them.

Pass: executorch.backends.arm._passes.convert_minmax_pass:ConvertMinMaxPass
Effect: silently wrong
Whole pipeline: Yes. The delegate returns too many elements on TOSA's reference model.
Tracker: None found. https://github.com/pytorch/executorch/pull/14884 fixed only the call without `keepdim`.

In executorch 1.4.1, `x.amax(keepdim=True)` is lowered to `x` itself. Export writes the call as `amax(x, [], True)`, and
`call` in convert_minmax_pass.py emits one reduction for each entry of the list. It should reduce every dimension when
the list is empty, as it does when the argument is absent. `amin` takes the same path.
"""

import torch
from executorch.backends.arm.test.runner_utils import TosaReferenceModelDispatch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower


class Net(torch.nn.Module):
    def forward(self, x):
        return x.amax(keepdim=True)


def lower(net, inputs):
    partitioner = TOSAPartitioner(TosaCompileSpec("TOSA-1.0+FP"))
    config = EdgeCompileConfig(_check_ir_validity=False)
    program = torch.export.export(net, inputs)
    return to_edge_transform_and_lower(program, partitioner=[partitioner], compile_config=config).exported_program()


def run(program, inputs):
    """Runs the delegated parts, if there are any, on TOSA's reference model."""
    if not any(node.target is torch.ops.higher_order.executorch_call_delegate for node in program.graph.nodes):
        return program.module()(*inputs)
    with TosaReferenceModelDispatch():
        return program.module()(*inputs)


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(2, 3),)
    expected = net(*inputs)
    program = lower(net, inputs)
    try:
        actual = run(program, inputs)
    except RuntimeError as error:
        if "is invalid for input of size" not in str(error):
            raise
        raise AssertionError("the delegate returns the wrong number of elements") from error
    torch.testing.assert_close(actual, expected)


if __name__ == "__main__":
    main()
