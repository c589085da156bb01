"""ExecuTorch's XNNPACK backend, and its runtime as a subject."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from functools import partial
from typing import Any

from torch.export import ExportedProgram

from fxlab.hosts.base import is_imported_by
from fxlab.hosts.executorch.backend import KnownBackend
from fxlab.hosts.executorch.host import lowered
from fxlab.subjects.runtimes import Runtime, like_the_module, refusing

_PARTITIONER = "executorch.backends.xnnpack.partition.xnnpack_partitioner"
# How the runtime says that it lacks an operator, a dtype or an option.
EXECUTORCH_LACKS = (
    r"[\w.]+ is not in Core ATen opset", "Missing out variants", "kernel .* not found", "Unhandled dtype",
    "Padding values must be non-negative",
)  # fmt: skip


class Xnnpack(KnownBackend):
    name, packages = "XNNPACK", ("executorch.backends.xnnpack",)
    metadata_keys = ("XNN_FUSED_ACTIVATION", "XNN_NHWC_NODE")

    def lowers_with(self, a_pass: Any) -> bool:
        return self.ir == "edge" and is_imported_by(a_pass, "executorch.backends.xnnpack._passes")

    def lower(self, program: Any) -> Any:
        from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

        return lowered(program, XnnpackPartitioner())


@contextmanager
def log_in_errors() -> Iterator[None]:
    """ExecuTorch's runtime raises with a bare code, and prints the reason."""
    try:
        with redirect_stderr(io.StringIO()) as log:
            yield
    except RuntimeError as error:
        raise RuntimeError(" ".join([*log.getvalue().split(), str(error)])) from None


def xnnpack(program: ExportedProgram) -> Callable[..., Any]:
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower
    from executorch.runtime import Runtime as Device

    with refusing(EXECUTORCH_LACKS):
        compiled = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()]).to_executorch()
        with log_in_errors():
            loaded = Device.get().load_program(compiled.buffer)
            loaded.load_method("forward")

        def run(inputs: list[Any]) -> Sequence[Any]:
            with log_in_errors():
                return loaded.load_method("forward").execute(inputs)

        return like_the_module(program, run)


runtime = partial(Runtime.of, xnnpack, _PARTITIONER, "executorch")
