"""The Python reference of cadence.avg_pool2d defaults count_include_pad to False, while its schema says True.

Pass: executorch.backends.cadence.aot.replace_ops:ReplaceAtenAvgPoolWithCadenceAvgPoolPass
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, `avg_pool2d(x, 3, padding=1)` gives wrong values at the borders when the graph is run in Python
after the pass. The pass's rewrite is right, and the mistake is in `avg_pool2d` in ref_implementations.py. The
dispatcher omits trailing arguments that equal the schema's defaults, so `count_include_pad=True` never arrives and
the function uses its own default of False. That default should be True. The C++ kernels were not tested.
"""

import typing

import torch
import typing_extensions


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.avg_pool2d(x, 3, padding=1)


def main():
    typing.override = typing_extensions.override
    from executorch.backends.cadence.aot import ops_registrations, ref_implementations  # noqa: F401
    from executorch.backends.cadence.aot.replace_ops import ReplaceAtenAvgPoolWithCadenceAvgPoolPass
    from executorch.exir import EdgeCompileConfig, to_edge

    torch.manual_seed(0)
    net = Net().eval()
    inputs = (torch.randn(1, 1, 4, 4),)
    config = EdgeCompileConfig(_skip_dim_order=True, _check_ir_validity=False)
    edge = to_edge(torch.export.export(net, inputs), compile_config=config)
    program = edge.transform([ReplaceAtenAvgPoolWithCadenceAvgPoolPass()]).exported_program()
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
