"""Which modules are running, in forward and in backward.

Forward is a stack kept by two global module hooks. Backward needs no hook on any tensor: autograd numbers its
nodes in the order it makes them, so the running node's number says which modules were open when it was made.
"""

from fxlab.tracing._tracker._tracker import ModuleTracker

__all__ = ["ModuleTracker"]
