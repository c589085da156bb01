"""The lowering of a quantized max pool also matches int8 tensors, for which its kernel does not exist.

Pass: torch._inductor.fx_passes.quantization:_register_quantized_maxpool2d_lowering
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In torch 2.13.0, a `max_pool2d` between `dequantize_per_tensor` and `quantize_per_tensor` on int8 compiles to a call
of `quantized.max_pool2d`, which fails with "Could not run 'aten::quantized_max_pool2d' with arguments from the 'CPU'
backend". The same program works on uint8. `_is_valid_quantized_maxpool2d_optimization_pattern` in quantization.py
checks only which output is used. It should also require uint8, and leave other dtypes to the ordinary lowering.
"""

import torch
import torch.ao.quantization.fx._decomposed  # registers the quantized_decomposed operators
import torch.nn.functional as F


def net(x):
    ops, parameters = torch.ops.quantized_decomposed, (0.5, 1, -128, 127, torch.int8)
    pooled = F.max_pool2d(ops.dequantize_per_tensor(x, *parameters), 2)
    return ops.quantize_per_tensor(pooled, *parameters)


def main():
    x = torch.randint(-128, 128, (1, 3, 8, 8), dtype=torch.int8)
    expected = net(x)
    try:
        actual = torch.compile(net)(x)
    except Exception as error:
        raise AssertionError("torch.compile fails on a program that eager runs") from error
    torch.testing.assert_close(actual, expected)


if __name__ == "__main__":
    main()
