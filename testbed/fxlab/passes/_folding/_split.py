"""`split_constants`: folding that can be done again after the weights change."""

import copy
from collections.abc import Callable
from types import MethodType
from typing import Any, Self

from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.fx import Graph, GraphModule, Node

from fxlab._checked import CheckedModule
from fxlab.passes._eager import plain_eager
from fxlab.passes._folding._analysis import Analysis
from fxlab.passes._folding._attributes import attribute_targets, fresh_attribute_names, remove, shallow_state
from fxlab.passes._folding._exported import analyse_program
from fxlab.passes._folding._fold import not_a_graph
from fxlab.passes._folding._metadata import Meta, updated_metadata
from fxlab.passes._folding._plan import FoldPlan, Options, log, make_plan
from fxlab.passes._folding._reliance import ancestors, checks_for
from fxlab.passes._folding._rewrite import Edits
from fxlab.passes._folding._saving import VERSION, restore, saved_state

_TAG = "partition"


class SplitModule(CheckedModule):
    """Runs the main part of a graph. It has all of that graph's weights, and the constants computed from them."""

    _constant_part: GraphModule
    _constant_names: tuple[str, ...]

    @property
    def constant_graph(self) -> GraphModule:
        """The constant part. It takes no inputs, reads this module's weights, and returns a tuple of the constants."""
        self._lend_weights()
        return self._constant_part

    def _lend_weights(self) -> None:
        """`to()` and assignment replace tensors here without the constant part hearing of it."""
        part = self._constant_part
        for name in {target.partition(".")[0] for target in attribute_targets(part.graph.nodes)}:
            _assign(part, name, getattr(self, name))

    def refresh(self) -> None:
        """Computes the constants again from the present weights. If that raises, the old constants stay."""
        with plain_eager():
            values = [v.detach() if isinstance(v, Tensor) else v for v in self.constant_graph.forward()]
        self._store(values)

    def _store(self, values: list[Any]) -> None:
        for name, value in zip(self._constant_names, values, strict=True):
            _assign(self, name, value)
        self._non_persistent_buffers_set.update(name for name in self._constant_names if name in self._buffers)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        super()._apply(fn, recurse)
        self.refresh()
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> "SplitModule":
        # GraphModule's own keeps only what the graph reads, and makes every buffer persistent.
        clone = memo[id(self)] = SplitModule.__new__(SplitModule)
        vars(clone).update(copy.deepcopy(vars(self), memo))
        type(clone).__name__ = type(self).__name__
        clone.graph = clone._graph
        return clone

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"main": saved_state(self), "constant": saved_state(self._constant_part)}
        del vars(state["main"]["module"])["_constant_part"]
        return open_saved, (VERSION,), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self)["_constant_part"] = GraphModule(nn.Module(), Graph())
        for tag, part in (("main", self), ("constant", self._constant_part)):
            restore(part, state[tag])
            for node in part.graph.nodes:
                node.meta[_TAG] = tag


def open_saved(version: int) -> SplitModule:
    """Stored files name this function, and `_refresh_after_load`."""
    if version > VERSION:
        raise ValueError(f"this split module was saved in format {version}, and this fxlab reads up to {VERSION}")
    return SplitModule.__new__(SplitModule)


def _assign(module: nn.Module, name: str, value: Any) -> None:
    remove(module, name)
    if isinstance(value, Tensor) and not isinstance(value, nn.Parameter):
        module._buffers[name] = value
    else:
        setattr(module, name, value)


def _refresh_after_load(module: SplitModule, _: Any) -> None:
    module.refresh()


def split_constants(
    gm: GraphModule | ExportedProgram,
    *,
    constraint_fn: Callable[[Node], bool] | None = None,
    fold_constructors: bool = True,
    max_bytes: int | None = None,
    impure_fn: Callable[[Node], bool] | None = None,
    storable_fn: Callable[[Node, Tensor], bool] | None = None,
) -> SplitModule:
    """Returns a module that is called like `gm` and shares its weights, with the constant part computed in advance.

    After a weight update, call `refresh()` on it; `load_state_dict` and `to` do so themselves. `gm` is unchanged,
    except that each node's `meta["partition"]` is set to `"constant"` or `"main"`. The options and the `FoldError`s
    are those of `fold_constants`, but `train()` and `eval()` work.
    """
    options = Options(constraint_fn, fold_constructors, max_bytes, impure_fn, storable_fn)
    if isinstance(gm, ExportedProgram):
        gm = gm.module()
    if not isinstance(gm, GraphModule):
        raise not_a_graph("split_constants", gm)
    if isinstance(gm, SplitModule):
        return gm  # splitting again would take its constants for weights, and never refresh them
    analysis = Analysis(gm, may_train=True, is_impure=impure_fn)
    plan = make_plan(analysis, options, final=False)
    constant_nodes = ancestors([*plan.values, *plan.checks])
    names = dict(zip(plan.values, fresh_attribute_names(gm)))

    split = SplitModule.__new__(SplitModule)
    for name, value in shallow_state(gm).items():
        is_bound = isinstance(value, MethodType) and value.__self__ is gm
        if name != "forward":  # an instance's own `forward` would hide the new code
            vars(split)[name] = MethodType(value.__func__, split) if is_bound else value
    type(split).__name__ = type(gm).__name__
    # Not a child, or state_dict would list the weights twice.
    vars(split)["_constant_part"] = GraphModule(nn.Module(), Graph(), "ConstantGraph")
    split._constant_part.graph = _constant_graph(gm.graph, plan, constant_nodes)
    split._lend_weights()
    split._constant_names = tuple(names.values())
    split._store(list(plan.values.values()))
    split._checks = checks_for(gm, analysis, plan, names)
    split.graph = _main_graph(gm.graph, plan, names, updated_metadata(analysis, plan))
    split.register_load_state_dict_post_hook(_refresh_after_load)
    _tag(analysis, plan)
    return split


def tag_constants(
    gm: GraphModule | ExportedProgram,
    *,
    constraint_fn: Callable[[Node], bool] | None = None,
    fold_constructors: bool = True,
    max_bytes: int | None = None,
    impure_fn: Callable[[Node], bool] | None = None,
    storable_fn: Callable[[Node, Tensor], bool] | None = None,
) -> tuple[str, ...]:
    """Sets each node's `meta["partition"]` as `split_constants` does, and returns the names of the constant ones.

    Nothing else changes. The options are those of `fold_constants`.
    """
    options = Options(constraint_fn, fold_constructors, max_bytes, impure_fn, storable_fn)
    if isinstance(gm, ExportedProgram):
        analysis = analyse_program(gm, options)
    elif isinstance(gm, GraphModule):
        analysis = Analysis(gm, may_train=True, is_impure=impure_fn)
    else:
        raise not_a_graph("tag_constants", gm)
    return _tag(analysis, make_plan(analysis, options, final=False))


def _tag(analysis: Analysis, plan: FoldPlan) -> tuple[str, ...]:
    constant = ancestors([*plan.values, *plan.checks]) & {*plan.values, *plan.removed}
    for node in analysis.nodes:
        node.meta[_TAG] = "constant" if node in constant else "main"
    names = tuple(node.name for node in analysis.nodes if node in constant)
    log.debug("the constant part is %s", names)
    return names


def _copy_nodes(source: Graph, target: Graph, tag: str, is_wanted: Callable[[Node], bool]) -> dict[Node, Node]:
    copies: dict[Node, Node] = {}
    for node in filter(is_wanted, source.nodes):
        copies[node] = target.node_copy(node, copies.get)
        copies[node].meta[_TAG] = tag
    return copies


def _constant_graph(source: Graph, plan: FoldPlan, constant_nodes: set[Node]) -> Graph:
    graph = Graph()
    copies = _copy_nodes(source, graph, "constant", constant_nodes.__contains__)
    graph.output(tuple(copies[node] for node in plan.values)).meta[_TAG] = "constant"
    return graph


def _main_graph(source: Graph, plan: FoldPlan, names: dict[Node, str], metadata: dict[Node, Meta]) -> Graph:
    graph = Graph(tracer_cls=source._tracer_cls)
    graph.set_codegen(copy.deepcopy(source._codegen))  # the calling convention: keywords and nested structure
    removed = set(plan.removed)
    copies = _copy_nodes(source, graph, "main", lambda node: node not in removed)
    edits = Edits()
    for node, name in names.items():
        edits.replace(copies[node], "get_attr", name)
    edits.set_metadata({copies[node]: meta | {_TAG: "main"} for node, meta in metadata.items()})
    return graph
