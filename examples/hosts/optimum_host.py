"""The transformations of optimum's `fx.optimization`."""

import fxlab


class Optimum(fxlab.Host):
    name, packages = "optimum", ("optimum.fx.optimization",)

    def irs(self, a_pass):
        return ["fx"]

    def contract(self, a_pass):
        """They fold running statistics, so they are for inference."""
        return fxlab.Contract(precondition=is_for_inference)

    def run(self, a_pass, program):
        return a_pass(program, lint_and_recompile=True)


def is_for_inference(gm):
    return not any(module.training for module in gm.modules() if not any(module.children()))
