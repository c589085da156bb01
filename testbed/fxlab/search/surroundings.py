"""Keeps the caller's process from deciding a verdict, and a check from leaving its mark on that process."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from fxlab.errors import Notice


@contextmanager
def unheard() -> Iterator[None]:
    """Torch warns and logs about generated programs, which the user didn't write. This imports no torch."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.CRITICAL))
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("always", Notice)
            yield
    finally:
        logging.disable(before)


@contextmanager
def in_default_modes() -> Iterator[None]:
    """As in the new process that runs a reproducer."""
    import torch
    from torch.overrides import _pop_mode_temporarily
    from torch.utils._python_dispatch import _disable_current_modes

    with ExitStack() as stack:
        for _ in range(torch._C._len_torch_function_stack()):
            stack.enter_context(_pop_mode_temporarily())
        stack.enter_context(_disable_current_modes())
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.autograd.set_detect_anomaly(False))
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(device, enabled=False))
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        yield


@contextmanager
def _compiled_functions_kept() -> Iterator[None]:
    """Each capture by dynamo starts with a reset, which drops whatever it finds in these."""
    from torch._dynamo import convert_frame, eval_frame, pgo, utils
    from torch._higher_order_ops.triton_kernel_wrap import kernel_side_table

    trackers = {"input_codes": convert_frame.Tracker(), "output_codes": convert_frame.Tracker()}

    def hand_back() -> None:
        """A later reset must drop what the check compiled too, such as the inside of `torch.cond`."""
        for name, tracker in trackers.items():
            for code in filter(None, [reference() for reference in tracker.seen]):
                getattr(convert_frame, name).add(code)

    with (
        ExitStack() as stack,
        patch.multiple(convert_frame, **trackers),  # type: ignore[call-overload]
        # A function that is kept looks itself up here when it is compiled again.
        patch.object(utils.orig_code_map, "clear", lambda: None),
        patch.object(eval_frame, "cached_backends", {}),
        patch.object(pgo, "_CODE_STATE", None),
        patch.object(kernel_side_table, "reset_table", lambda: None),
    ):
        stack.callback(hand_back)
        yield


@contextmanager
def apart_from_the_caller() -> Iterator[None]:
    from fxgen.toolkit import end_probing

    with unheard(), in_default_modes(), _compiled_functions_kept(), ExitStack() as stack:
        stack.callback(end_probing)
        yield
