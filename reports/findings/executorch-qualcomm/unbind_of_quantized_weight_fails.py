"""AnnotateUnbind takes a dequantize node's input for a quantize node, but for a weight it is a placeholder.

Pass: executorch.backends.qualcomm._passes.annotate_unbind:AnnotateUnbind
Effect: raises
Whole pipeline: Yes, from QnnQuantizer up to the partitioner, which needs the SDK.
Tracker: None found.

In executorch 1.4.1, a quantized model that unbinds a parameter fails to lower with `'str' object has no attribute
'_schema'`. `convert_pt2e` folds the quantize node of a weight, so the dequantize node reads a placeholder, which
`_annotate_unbind` in annotate_unbind.py hands to `get_quant_attrs`. It should read the attributes from the dequantize
node itself.
"""

import os

import torch

os.environ["EXECUTORCH_BUILDING_WHEEL"] = "1"  # Without it, importing the backend downloads Qualcomm's SDK.

from executorch.backends.qualcomm._passes.qnn_pass_manager import get_qnn_pass_manager_cls
from executorch.backends.qualcomm.quantizer.quantizer import QnnQuantizer
from executorch.exir import EdgeCompileConfig, to_edge
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.affine = torch.nn.Parameter(torch.randn(2, 3))

    def forward(self, x):
        scale, shift = self.affine.unbind()
        return x * scale + shift


def lower(net, inputs):
    """Runs the passes that to_edge_transform_and_lower_to_qnn runs before it partitions."""
    manager = get_qnn_pass_manager_cls()()
    program = torch.export.export(net, inputs, strict=True)
    program = manager.transform_for_export_pipeline(program)
    edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    return edge.transform(manager.get_to_edge_transform_passes(program)).exported_program()


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(3),)
    observed = prepare_pt2e(torch.export.export(net, inputs, strict=True).module(), QnnQuantizer())
    observed(*inputs)
    quantized = convert_pt2e(observed)
    try:
        lower(quantized, inputs)
    except Exception as error:
        raise AssertionError("unbind of a quantized parameter fails to lower") from error


if __name__ == "__main__":
    main()
