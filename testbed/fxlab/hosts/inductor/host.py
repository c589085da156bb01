"""Inductor as a host."""

import sys
from collections.abc import Sequence
from inspect import isfunction
from typing import Any

from fxlab._signatures import signature_of
from fxlab.contract import Contract
from fxlab.hosts.base import Host
from fxlab.hosts.inductor.routes import HOOKS, is_inference


def _installed_at(a_pass: Any) -> list[str]:
    """The IRs of the hooks at which Inductor's config has the pass, or an instance of it."""
    config = sys.modules.get("torch._inductor.config")
    held = {ir: getattr(config, hook, None) for ir, hook in HOOKS.items()}
    lists = {ir: passes if isinstance(passes, list | tuple) else [passes] for ir, passes in held.items()}
    return [ir for ir, passes in lists.items() if any(each is a_pass or type(each) is a_pass for each in passes)]


class Inductor(Host):
    name, packages = "Inductor", ("torch._inductor.custom_graph_pass", "torch._inductor.pattern_matcher")
    own_irs = ("post-grad", "pre-grad", "joint", "backward", "joint-pre", "post-grad-pre")
    call_arguments = {"is_inference": is_inference}

    def claims(self, a_pass: Any) -> bool:
        is_told_the_mode = isfunction(a_pass) and "is_inference" in signature_of(a_pass).parameters
        return super().claims(a_pass) or is_told_the_mode or bool(_installed_at(a_pass))

    def irs(self, a_pass: Any) -> Sequence[Any]:
        return _installed_at(a_pass) or self.own_irs[:1]

    def contract(self, a_pass: Any) -> Contract:
        """Its own fusions change which results are NaN."""
        return Contract(finite=self.ir in self.own_irs or None)
