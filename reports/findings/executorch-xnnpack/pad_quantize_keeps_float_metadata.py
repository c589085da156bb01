"""InsertPadQDQPass copies the pad's metadata to the new quantize node, which then claims to give float32.

Pass: executorch.backends.xnnpack._passes.insert_pad_qdq:InsertPadQDQPass
Effect: untidy
Whole pipeline: No: a later pass retraces the graph and repairs the metadata.
Tracker: None found.

In executorch 1.4.1, the quantize node that the pass inserts after a pad gives int8, but its `meta["val"]` says
float32. The values are right. `call` in insert_pad_qdq.py sets `q.meta = node.meta.copy()` and returns without
retracing. It should set the quantized dtype in `meta["val"]`, or end with `super().call(graph_module)` as the
neighbouring passes do.
"""

import torch
import torch.ao.quantization.fx._decomposed
from executorch.backends.xnnpack._passes import XNNPACKPassManager
from executorch.backends.xnnpack._passes.insert_pad_qdq import InsertPadQDQPass
from executorch.backends.xnnpack.utils.quant_utils import is_quant
from executorch.exir import EdgeCompileConfig, to_edge


class Net(torch.nn.Module):
    def forward(self, x):
        x = torch.ops.quantized_decomposed.dequantize_per_tensor.default(x, 0.1, 0, -128, 127, torch.int8)
        return torch.nn.functional.pad(x, (1, 1))


def main():
    exported = torch.export.export(Net(), (torch.ones(2, 4, dtype=torch.int8),))
    program = to_edge(exported, compile_config=EdgeCompileConfig(_check_ir_validity=False)).exported_program()
    program = XNNPACKPassManager(program, [InsertPadQDQPass]).transform()
    for node in filter(is_quant, program.graph.nodes):
        assert node.meta["val"].dtype == torch.int8, f"{node.name} claims to give {node.meta['val'].dtype}"


if __name__ == "__main__":
    main()
