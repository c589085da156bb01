"""The passes that are built on torch.export's own base class."""

from collections.abc import Sequence
from typing import Any

from torch.fx.passes.infra.pass_base import PassResult

from fxlab.hosts.base import Host
from fxlab.judge.outcomes import adopt, says_modified


def with_pass_result(call: Any) -> Any:
    def one_pass(gm: Any) -> Any:
        result = call(gm)
        return PassResult(adopt(gm, result), says_modified(result) is not False)

    return one_pass


def through_export(call: Any, program: Any) -> Any:
    return program._transform_do_not_use(with_pass_result(call))


class Export(Host):
    name, packages = "export", ("torch._export.pass_base",)
    manage = staticmethod(through_export)

    def irs(self, a_pass: Any) -> Sequence[Any]:
        return ("export",)

    def lifts(self, ir: str) -> bool:
        return True
