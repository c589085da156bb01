"""The pattern for indexing by a slice of randperm also matches with no slice, and then lacks its `slice_shape`.

Pass: torch._inductor.fx_passes.misc_patterns:_misc_patterns_init
Effect: raises
Whole pipeline: Yes.
Tracker: https://github.com/pytorch/pytorch/issues/158457

In torch 2.13.0, compiling `x[torch.randperm(len(x))]` fails with "Not all inputs to pattern found in match.kwargs".
`randperm_index_pattern` in misc_patterns.py is traced with 4 rows and `slice_shape=42`, so its slice does nothing and
is left out of the pattern. The pattern should be traced with a slice that is shorter than the tensor, and the form
without a slice should have a pattern of its own.
"""

import torch


def shuffle(x):
    return x[torch.randperm(len(x))]


def main():
    x = torch.arange(32.0).view(4, 8)
    try:
        actual = torch.compile(shuffle)(x)
    except Exception as error:
        raise AssertionError("torch.compile fails on a program that eager runs") from error
    torch.testing.assert_close(actual.sort(dim=0).values, x)


if __name__ == "__main__":
    main()
