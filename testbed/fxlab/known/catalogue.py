"""Every known finding. Where two signatures fit a failure, the earlier record takes it."""

from fxlab.known import asserts, backends, folding, graph_passes, shapes, tracer, tracker
from fxlab.known.records import Known

SYSTEMS: dict[str, tuple[Known, ...]] = {
    "Constant folding": folding.KNOWN,
    "Shape propagation": shapes.KNOWN,
    "Runtime asserts": asserts.KNOWN,
    "torch.jit.trace": tracer.KNOWN,
    "ModuleTracker": tracker.KNOWN,
    "Other graph passes": graph_passes.KNOWN,
    "torch.compile backends": backends.KNOWN,
}
CATALOGUE = tuple(known for records in SYSTEMS.values() for known in records)
