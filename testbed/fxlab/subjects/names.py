"""The names of the built-in subjects, so that a wrong one is refused without importing torch."""

from difflib import get_close_matches

from fxlab.errors import UsageError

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
    "aot_eager", "inductor", "inductor-split-cat", "inductor-batch-fusion", "inductor-no-ops", "inductor-attention",
    "inductor-joint-patterns", "inductor-post-grad-patterns", "xnnpack", "onnx",
)  # fmt: skip


def check_reference(text: str) -> None:
    if ":" not in text and text not in BUILTIN_SUBJECTS:
        near = "".join(f" Did you mean {match}?" for match in get_close_matches(text, BUILTIN_SUBJECTS, 1))
        raise UsageError(
            f"unknown subject {text!r}.{near} Give a built-in name (`fxlab check --list`), a package, "
            "package.module:name or path/to/file.py:name."
        )
