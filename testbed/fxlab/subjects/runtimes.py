"""Compilers with their runtimes. Reproducers embed these functions, so they may use only torch and the runtime."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from functools import partial
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves, tree_unflatten

import fxgen
from fxgen.toolkit import Focus
from fxlab import extras
from fxlab.subjects.subject import Subject

# How each runtime says that it lacks an operator, a dtype or an option.
EXECUTORCH_LACKS = (
    r"[\w.]+ is not in Core ATen opset", "Missing out variants", "kernel .* not found", "Unhandled dtype",
    "Padding values must be non-negative",
)  # fmt: skip
ONNX_LACKS = ("No ONNX function found", "NOT_IMPLEMENTED", "Type Error: Type .* of input parameter .* is invalid")


@contextmanager
def refusing(lacks: Sequence[str]) -> Iterator[None]:
    """Turns an error that says what the runtime lacks into a refusal, however deeply it has been wrapped."""
    pattern = "|".join([*lacks, "[Uu]nsupported", "not (yet )?supported", "[Oo]nly supports?"])
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None:
            if isinstance(cause, NotImplementedError):
                raise NotImplementedError(str(cause)) from error
            if found := re.search(f"({pattern}).*", str(cause)):
                raise NotImplementedError(found[0]) from error
            cause = cause.__cause__
        raise


@contextmanager
def log_in_errors() -> Iterator[None]:
    """ExecuTorch's runtime raises with a bare code, and prints the reason."""
    try:
        with redirect_stderr(io.StringIO()) as log:
            yield
    except RuntimeError as error:
        raise RuntimeError(" ".join([*log.getvalue().split(), str(error)])) from None


def like_the_module(program: ExportedProgram, run: Callable[[list[Any]], Sequence[Any]]) -> Callable[..., Any]:
    """A runtime takes and gives flat lists. It is run once here, since it may learn only then what it lacks."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return tree_unflatten(run(tree_leaves((args, kwargs))), program.call_spec.out_spec)

    run([x.clone() for x in tree_leaves(program.example_inputs)])
    return call


def xnnpack(program: ExportedProgram) -> Callable[..., Any]:
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower
    from executorch.runtime import Runtime

    with refusing(EXECUTORCH_LACKS):
        lowered = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()]).to_executorch()
        with log_in_errors():
            loaded = Runtime.get().load_program(lowered.buffer)
            loaded.load_method("forward")

        def run(inputs: list[Any]) -> Sequence[Any]:
            with log_in_errors():
                return loaded.load_method("forward").execute(inputs)

        return like_the_module(program, run)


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


class _Runtime(Subject):
    @property
    def takes_sketches(self) -> bool:
        """A sketch saves only the capture, which is little beside compiling."""
        return False


def _subject(compiler: Callable[..., Any], extra: str, *slow_imports: str) -> Subject:
    """A runtime has its own memory and generator, and leaves out asserts, so only what it returns is judged."""
    subject = _Runtime(
        compiler, irs="export", functional=True, refusals=NotImplementedError, allow=("aliasing", "checks"),
        finite=True, contiguous=True, static=True, dtypes=(torch.float32, torch.int32, torch.int64),
        programs=fxgen.programs(max_ops=8, randomness=False), tolerance={"steps": 1},
    )  # fmt: skip
    subject.focus, subject.unavailable = Focus(), partial(extras.missing, extra)
    subject.slow_imports = slow_imports
    return subject


RUNTIMES: dict[str, Callable[[], Subject]] = {
    "xnnpack": partial(_subject, xnnpack, "executorch", "executorch.backends.xnnpack.partition.xnnpack_partitioner"),
    "onnx": partial(_subject, onnx, "onnx", "onnxscript.function_libs.torch_lib.ops"),
}
