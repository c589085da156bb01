"""torch's ONNX exporter and ONNX Runtime, as a subject."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.export import ExportedProgram

from fxlab.subjects.runtimes import Runtime, like_the_module, refusing

ONNX_LACKS = ("No ONNX function found", "NOT_IMPLEMENTED", "Type Error: Type .* of input parameter .* is invalid")


def onnx(program: ExportedProgram) -> Callable[..., Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # its idle threads spin, and checks run side by side
    options.log_severity_level = 4
    with refusing(ONNX_LACKS):
        model: Any = torch.onnx.export(program, verbose=False)
        model.initialize_inference_session(
            partial(onnxruntime.InferenceSession, sess_options=options, providers=["CPUExecutionProvider"])
        )
        return like_the_module(program, lambda inputs: model(*inputs))


runtime = partial(Runtime.of, onnx, "onnxscript.function_libs.torch_lib.ops", "onnx", "onnxscript", "onnxruntime")
