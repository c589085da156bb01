"""What does each source of programs contribute? Checks one pass with each source turned off in turn.

The budget is that of each check, in seconds. Put your own pass in the place of `fold_negation`.
"""

from collections.abc import Sequence

import torch

import fxlab
from fxlab.experiment import from_command_line, new_plot

aten = torch.ops.aten
SOURCES = ("sketches", "frontier", "sweep", "variations")


def fold_negation(gm: torch.fx.GraphModule) -> None:
    for node in gm.graph.find_nodes(op="call_function", target=aten.abs.default):
        if getattr(node.args[0], "target", None) is aten.neg.default:
            node.args = node.args[0].args


def checked(seed: int, budget: float, without: Sequence[str]) -> fxlab.Result:
    try:
        return fxlab.check_pass(fold_negation, ir="export", seed=seed, budget=budget, without=without)
    except (fxlab.Counterexample, fxlab.NeverFired) as verdict:
        return verdict.result


def main(argv: Sequence[str] | None = None) -> None:
    experiment = from_command_line(__file__, __doc__, 10, argv)
    rows = []
    for off in experiment.each([(), *((name,) for name in SOURCES)], lambda off: f"without {', '.join(off)}"):
        result = checked(experiment.seed, experiment.budget, off)
        counts = {"programs": result.tried + result.sketched, "firings": result.fired, "findings": len(result.findings)}
        rows.append({"off": ", ".join(off) or "nothing", "unreached lines": len(result.unreached)} | counts)

    figure, axes = new_plot()
    axes.barh([row["off"] for row in rows], [row["firings"] for row in rows])
    axes.set(xlabel="firings on real captures", ylabel="turned off")
    experiment.save(rows, figure)


if __name__ == "__main__":
    main()
