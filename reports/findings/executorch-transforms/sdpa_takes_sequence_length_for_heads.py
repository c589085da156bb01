"""DecomposeScaledDotProductAttention reads dimension 1 as the heads, which for 3-D inputs is the sequence.

Pass: executorch.backends.transforms.decompose_sdpa:DecomposeScaledDotProductAttention
Effect: raises
Whole pipeline: Yes.
Tracker: None found.

In executorch 1.4.1, cross-attention on inputs of shape (batch, length, features), with 2 queries and 3 keys, makes
the pass raise "SDPA head mismatch requires enable_gqa=True: Hq=2, Hk=3". Eager accepts these inputs. Qualcomm's
`transform_for_annotation_pipeline` fails in the same way. `_sdpa_with_gqa` in decompose_sdpa.py assumes four
dimensions and compares `q.shape[1]` with `k.shape[1]`. It should compare dimension -3, and only when `enable_gqa` is
set.
"""

import torch
from executorch.backends.transforms.decompose_sdpa import DecomposeScaledDotProductAttention


class Net(torch.nn.Module):
    def forward(self, query, key, value):
        return torch.nn.functional.scaled_dot_product_attention(query, key, value)


def main():
    torch.manual_seed(0)
    net, inputs = Net(), (torch.randn(1, 2, 4), torch.randn(1, 3, 4), torch.randn(1, 3, 4))
    module = torch.export.export(net, inputs).module()
    try:
        module = DecomposeScaledDotProductAttention()(module).graph_module
    except Exception as error:
        raise AssertionError(f"The pass raises: {error}") from error
    torch.testing.assert_close(module(*inputs), net(*inputs))


if __name__ == "__main__":
    main()
