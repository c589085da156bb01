"""ExtractDtypeKwargsPass fills in the input's dtype and casts afterwards, so that the fill value is truncated.

Pass: tico.passes.extract_dtype_kwargs:ExtractDtypeKwargsPass
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In tico 0.3.0, `torch.full_like(x, 0.5, dtype=torch.float32)` on an int32 tensor should give 0.5, but the converted
model gives 0.0. `_extract_to_output` drops the `dtype` argument and appends `_to_copy`, so the value passes through
int32 first. For `full_like` the pass should cast the input instead of the output, or emit `full` with the requested
dtype.
"""

import torch
from tico.passes.extract_dtype_kwargs import ExtractDtypeKwargsPass
from tico.passes.fill_meta_val import FillMetaVal
from tico.utils.convert import traced_run_decompositions
from tico.utils.passes import PassManager


class Net(torch.nn.Module):
    def forward(self, x):
        return torch.full_like(x, 0.5, dtype=torch.float32)


def main():
    net, inputs = Net().eval(), (torch.arange(8, dtype=torch.int32),)
    program = traced_run_decompositions(torch.export.export(net, inputs))
    PassManager([FillMetaVal(), ExtractDtypeKwargsPass()]).run(program)
    torch.testing.assert_close(program.module()(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
