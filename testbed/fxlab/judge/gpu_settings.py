"""The settings under which a GPU gives eager and a right graph the same results.

Reproducers embed these functions, so they use only torch. They call its setters directly, since the properties in
`torch.backends` refuse to be set once torch's own test utilities have been imported.
"""

import os
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch


def gpu_settings(device: str, bitwise: bool = False) -> ExitStack:
    """Makes the settings. The caller's come back when the result is left as a context."""
    with ExitStack() as undo:
        turn_tf32_off(undo)
        sum_in_float32(undo)
        set_for_now(undo, torch._C._get_cudnn_benchmark, torch._C._set_cudnn_benchmark, False)
        set_for_now(undo, torch._C._get_cudnn_deterministic, torch._C._set_cudnn_deterministic, True)
        # TorchScript would run a trace through a compiler of its own, whose faults are not the tracer's.
        set_for_now(undo, torch._C._jit_can_fuse_on_gpu, torch._C._jit_override_can_fuse_on_gpu, False)
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        # This mode also replaces `interpolate` and `pad` with decompositions, so that no pass would meet them.
        # Without it only the order of a sum varies, which matters to no oracle but the bitwise one.
        mode = "warn" if bitwise else "default"
        set_for_now(undo, torch.get_deterministic_debug_mode, torch.set_deterministic_debug_mode, mode)
        align_dropout(undo, device)
        return undo.pop_all()


def set_for_now(undo: ExitStack, read: Callable[[], Any], write: Callable[[Any], Any], value: Any) -> None:
    undo.callback(write, read())
    write(value)


def turn_tf32_off(undo: ExitStack) -> None:
    """Torch has older switches and newer ones. Both are set, since reading an older one raises if they disagree."""
    for backend, operator in (("cuda", "matmul"), ("cuda", "conv"), ("cuda", "rnn"), ("mkldnn", "matmul")):
        undo.callback(put_back_precision, backend, operator, torch._C._get_fp32_precision_getter(backend, operator))
        torch._C._set_fp32_precision_setter(backend, operator, "ieee")
    set_for_now(undo, torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, "highest")
    try:
        cudnn_allowed = torch._C._get_cudnn_allow_tf32()
    except RuntimeError:  # it disagrees with the "ieee" above
        cudnn_allowed = True
    undo.callback(torch._C._set_cudnn_allow_tf32, cudnn_allowed)
    torch._C._set_cudnn_allow_tf32(False)
    for operator in ("conv", "rnn"):  # that has left them to follow a wider setting
        torch._C._set_fp32_precision_setter("cuda", operator, "ieee")


def put_back_precision(backend: str, operator: str, precision: str) -> None:
    """An operator that had its precision from a wider setting goes on following that."""
    torch._C._set_fp32_precision_setter(backend, operator, "none")
    if torch._C._get_fp32_precision_getter(backend, operator) != precision:
        torch._C._set_fp32_precision_setter(backend, operator, precision)


def sum_in_float32(undo: ExitStack) -> None:
    """The oracles allow a half-precision product to round once, at its end, and not after each partial sum."""
    for dtype in ("fp16", "bf16"):
        read = getattr(torch._C, f"_get_cublas_allow_{dtype}_reduced_precision_reduction")
        write = getattr(torch._C, f"_set_cublas_allow_{dtype}_reduced_precision_reduction")
        allowed, split_k = read()
        undo.callback(write, allowed, split_k)
        write(False, split_k)
    set_for_now(undo, torch._C._get_cublas_allow_fp16_accumulation, torch._C._set_cublas_allow_fp16_accumulation, False)
    cuda = torch.backends.cuda
    set_for_now(undo, cuda.fp16_bf16_reduction_math_sdp_allowed, cuda.allow_fp16_bf16_reduction_math_sdp, False)


def align_dropout(undo: ExitStack, device: str) -> None:
    """CUDA's dropout draws another mask if its operand has gaps or starts at an odd address. A copy has neither.

    The kernel itself is wrapped, so captures don't see the copy, and compiled code gets it too.
    """
    key = torch.device(device).type.upper()
    kernel = torch.library.get_kernel("aten::native_dropout", key)

    def on_a_copy(keys: Any, x: torch.Tensor, p: float, train: bool | None) -> Any:
        return kernel.call_boxed(keys, x.clone(), p, train)

    library = undo.enter_context(torch.library._scoped_library("aten", "IMPL"))
    with warnings.catch_warnings(action="ignore"):  # that a kernel is overridden
        library.impl("native_dropout", on_a_copy, key, with_keyset=True, allow_override=True)
