"""The IRs that lie in the middle of a host's pipeline, with their default contracts."""

from functools import partial

from fxlab.hosts.inductor.routes import HOOKS, hooked, with_backward_compiler
from fxlab.hosts.inductor.sketches import with_sketch
from fxlab.irs.staging import Stage

# The host sorts, lints and refreshes the metadata after a pass. What it can't mend shows as an error.
_stage = partial(Stage, hosted=True, effort=0.05, gives="graph", allow=("health",), also=("gradients",))
_functional = partial(_stage, allow=("health", "aliasing"))

PRE_GRAD = with_sketch(_stage("pre-grad", partial(hooked, HOOKS["pre-grad"]), cost=600, torch_level=True))
JOINT_PRE, JOINT, POST_GRAD_PRE, POST_GRAD = (
    with_sketch(_functional(name, partial(hooked, hook), cost=600)) for name, hook in list(HOOKS.items())[1:]
)
BACKWARD = with_sketch(_functional("backward", with_backward_compiler, cost=250, gives="gm", forward=False))
