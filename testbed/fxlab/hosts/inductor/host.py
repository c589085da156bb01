"""Inductor as a host."""

from inspect import isfunction
from typing import Any

from fxlab._signatures import signature_of
from fxlab.contract import Contract
from fxlab.hosts.base import Host
from fxlab.hosts.inductor.routes import is_inference


class Inductor(Host):
    name, packages = "Inductor", ("torch._inductor.custom_graph_pass", "torch._inductor.pattern_matcher")
    own_irs = ("post-grad", "pre-grad", "joint", "backward")
    call_arguments = {"is_inference": is_inference}

    def claims(self, a_pass: Any) -> bool:
        return super().claims(a_pass) or (isfunction(a_pass) and "is_inference" in signature_of(a_pass).parameters)

    def contract(self, a_pass: Any) -> Contract:
        """Its own fusions change which results are NaN."""
        return Contract(finite=self.ir in self.own_irs or None)
