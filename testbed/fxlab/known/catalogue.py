"""Every known finding."""

from fxlab.known.records import Known

CATALOGUE: tuple[Known, ...] = ()
