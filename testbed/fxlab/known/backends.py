"""Known findings in `aot_eager` and Inductor."""

from fxlab.known.records import Known

KNOWN: tuple[Known, ...] = ()
