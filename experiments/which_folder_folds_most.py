"""Which constant folder removes the most operators, and how often is its result wrong?"""

from collections import Counter
from collections.abc import Callable, Sequence

from torch._inductor.constant_folding import constant_fold
from torch.fx import GraphModule
from torch.fx.experimental.const_fold import split_const_subgraphs

import fxgen
import fxlab
from fxlab.experiment import from_command_line, new_plot
from fxlab.passes import fold_constants

Folder = Callable[[GraphModule], GraphModule]


def in_place(fold: Callable[[GraphModule], object]) -> Folder:
    return lambda gm: (fold(gm), gm)[1]


FOLDERS: dict[str, Folder] = {
    "fold_constants": in_place(fold_constants),
    "Inductor's constant_fold": in_place(constant_fold),
    "split_const_subgraphs": split_const_subgraphs,
}


def operators(gm: GraphModule) -> int:
    return sum(node.op.startswith("call") for node in gm.graph.nodes)


def main(argv: Sequence[str] | None = None) -> None:
    experiment = from_command_line(__file__, __doc__, 60, argv)
    tried, removed, wrong = Counter[str](), Counter[str](), Counter[str]()

    def visit(program: fxgen.Program) -> str:
        for name, folder in FOLDERS.items():
            tried[name] += 1
            try:
                folded = folder(program.graph())
                fxlab.assert_equivalent(program.module(), folded, *program.example(), allow="health")
            except Exception:
                wrong[name] += 1
            else:
                removed[name] += operators(program.graph()) - operators(folded)
        return f"{tried[name]} programs"

    experiment.sample(fxgen.programs(min_ops=8, data_dependent=False), visit)

    figure, (left, right) = new_plot(2)
    for axes, counts, label in ((left, removed, "operators removed, where right"), (right, wrong, "wrong or raised")):
        axes.bar_label(axes.barh(list(FOLDERS), [counts[name] for name in FOLDERS]), padding=3)
        axes.invert_yaxis()
        axes.set_xlabel(label)
    right.set_yticks([])
    figure.suptitle(f"Constant folders on the same {max(tried.values())} programs")
    rows = [
        {"folder": name, "programs": tried[name], "removed, where right": removed[name], "wrong or raised": wrong[name]}
        for name in FOLDERS
    ]
    experiment.save(rows, figure)


if __name__ == "__main__":
    main()
