"""Where one of the propagator's direct rules answers, it gives exactly what eager gives."""

from tests.passes.direct_support import Referee, RefereedGraph
from tests.sweep.graphs import graphs


def check(case):
    for variant in (case, case.relaid()):
        for level, gm in graphs(variant):
            referee = Referee()
            RefereedGraph(gm, referee).run(*variant.inputs())
            yield from (f"{level}: {fault}" for fault in referee.faults)
