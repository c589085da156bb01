"""The IRs that lie in the middle of a host's pipeline, with their default contracts."""

from functools import partial

from fxlab.hosts.inductor.routes import hooked, with_backward_compiler
from fxlab.hosts.inductor.sketches import with_sketch
from fxlab.irs.staging import Stage

# The host sorts, lints and refreshes the metadata after a pass. What it can't mend shows as an error.
_stage = partial(Stage, hosted=True, effort=0.05, gives="graph", allow=("health",))
_functional = partial(_stage, allow=("health", "aliasing"))
_trains = partial(_functional, also=("gradients",))

PRE_GRAD = with_sketch(_stage("pre-grad", partial(hooked, "pre_grad_custom_pass"), cost=200, torch_level=True))
JOINT = with_sketch(_trains("joint", partial(hooked, "joint_custom_post_pass"), cost=600))
POST_GRAD = with_sketch(_functional("post-grad", partial(hooked, "post_grad_custom_post_pass"), cost=200))
BACKWARD = with_sketch(_trains("backward", with_backward_compiler, cost=250, gives="gm", forward=False))
