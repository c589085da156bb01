"""ConstPropPass folds random operators whose arguments are constant, so that one draw is frozen into the model.

Pass: tico.passes.const_prop_pass:ConstPropPass
Effect: silently wrong
Whole pipeline: Yes.
Tracker: None found.

In tico 0.3.0, `x + torch.randn(4)` should give new noise on every call, but it converts without a warning to a model
that adds a fixed constant. `propagate_constants` evaluates any operator with constant arguments, and a random factory
takes only a size. It should skip operators tagged `torch.Tag.nondeterministic_seeded`. TICO has no serialiser for
them, so the user would then get the usual error about an unsupported operator.
"""

import torch
from tico.passes.const_prop_pass import ConstPropPass
from tico.utils.convert import traced_run_decompositions
from tico.utils.passes import PassManager


class Net(torch.nn.Module):
    def forward(self, x):
        return x + torch.randn(4)


def main():
    torch.manual_seed(0)
    net, inputs = Net().eval(), (torch.zeros(4),)
    program = traced_run_decompositions(torch.export.export(net, inputs))
    PassManager([ConstPropPass()]).run(program)
    module = program.module()
    assert not torch.equal(module(*inputs), module(*inputs)), "Two calls give the same noise."


if __name__ == "__main__":
    main()
