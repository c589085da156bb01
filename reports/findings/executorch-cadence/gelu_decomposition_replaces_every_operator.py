"""DecomposeAtenApproxGeluPass never looks at the operator, so it replaces every operator with GELU.

Pass: executorch.backends.cadence.aot.decompose_ops:DecomposeAtenApproxGeluPass
Effect: silently wrong
Whole pipeline: Not tried: no pipeline in the package uses this pass.
Tracker: None found.

In executorch 1.4.1, `relu(x)` gives the tanh approximation of `gelu(x)` after the pass, and larger models such as a
TransformerEncoder make it raise. `call_operator` in decompose_ops.py does not test `op`. It should hand everything
except `aten.gelu` with `approximate="tanh"` to `super().call_operator`.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.relu(x)


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot.decompose_ops import DecomposeAtenApproxGeluPass
    from executorch.exir import EdgeCompileConfig, to_edge

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.randn(3, 4),)
    config = EdgeCompileConfig(_skip_dim_order=True, _check_ir_validity=False)
    edge = to_edge(torch.export.export(net, inputs), compile_config=config)
    program = edge.transform([DecomposeAtenApproxGeluPass()]).exported_program()
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
