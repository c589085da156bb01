"""The names of the built-in subjects, so that a wrong one is refused without importing torch."""

from fxlab.plugins import registered

# What `fxlab check` runs when given no subject: the five systems, ours and PyTorch's.
DEFAULT_SUBJECTS = (
    "fxlab-fold", "fxlab-split", "torch-export-fold", "torch-export-fold-constrained", "torch-constant-graph",
    "torch-inductor-fold", "torch-split-const",
    "fxlab-shapes-real", "fxlab-shapes-fake", "fxlab-shapes-symbolic",
    "torch-shapes-real", "torch-shapes-fake", "torch-shapes-symbolic",
    "fxlab-asserts", "torch-asserts", "torch-export-asserts", "torch-dynamo-asserts",
    "fxlab-trace", "torch-jit-trace", "fxlab-tracker", "torch-tracker",
)  # fmt: skip
BUILTIN_SUBJECTS = (
    *DEFAULT_SUBJECTS,
    "torch-cse", "torch-reinplace", "torch-split-module", "torch-dce", "torch-fuse", "torch-uniform-fold",
    "torch-export-fold-unpatched", "torch-strict-export-asserts", "fxlab-trace-outplace", "torch-jit-trace-outplace",
    "aot_eager", *registered("subjects"),
)  # fmt: skip
