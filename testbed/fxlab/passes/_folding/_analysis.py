"""Follows writes and aliases through a graph, without running it."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from torch import Tensor
from torch._ops import HigherOrderOperator, OpOverload
from torch.fx import GraphModule, Node

from fxlab.passes._folding._attributes import fetch
from fxlab.passes._folding._compat import is_marked_impure
from fxlab.passes._folding._effects import NO_EFFECTS, CallEffects, Purity, nodes_in, unknown_effects
from fxlab.passes._folding._modes import SWITCHES, under_other_settings
from fxlab.passes._folding._modules import is_customised, module_effects, tensors_of
from fxlab.passes._folding._operators import Rule, function_rule, method_rule, operator_name

# Higher-order operators that do nothing but run their subgraphs.
_WRAPPERS = ("wrap", "wrap_with_set_grad_enabled", "wrap_with_autocast", "tag_activation_checkpoint")
_LOOPS = ("while_loop", "map_impl", "scan", "associative_scan", "invoke_subgraph")
_DIFFERENTIATING = ("backward", "grad")


class Analysis:
    """What each node of a graph does, and what happens to its result.

    `weights` gives the values of placeholders that are weights, and `paths` their names in the module.
    `overwritten` are the placeholders that the caller writes back. `pinned` nodes stay as they are, and so do the calls
    that `is_impure` picks.
    """

    def __init__(
        self,
        gm: GraphModule,
        *,
        may_train: bool = False,
        is_impure: Callable[[Node], bool] | None = None,
        weights: Mapping[Node, Any] | None = None,
        paths: Mapping[Node, str] | None = None,
        overwritten: Collection[Node] = (),
        pinned: Collection[Node] = (),
    ) -> None:
        self.gm = gm
        self.may_train = may_train
        self.is_impure = is_impure
        self.paths = paths or {}
        self.nodes: list[Node] = list(gm.graph.nodes)
        self.attributes: dict[Node, Any] = dict(weights or {})
        self.effects: dict[Node, CallEffects] = {}  # only the nodes that have any
        self.subgraphs: dict[Node, list[Analysis]] = {}
        self.consumed: set[Node] = set()  # results that their last reader overwrites, unseen by any other
        self._private: set[Node] = set()  # the nodes that do so
        self.live: set[Node] = set()
        self.first_write: dict[Node, int] = {}  # position of the first writer
        self.escaping: set[Node] = set()  # results whose memory the caller may get
        self.differentiates = False  # whether the graph itself asks autograd for gradients
        self.changes_settings = False  # whether it leaves autocast on, or a default changed, when it ends
        self._find_effects()
        if is_impure is not None:
            pinned = [*pinned, *(node for node in self.nodes if node.op.startswith("call_") and is_impure(node))]
        for node in pinned:
            self.effects[node] = self.effects.get(node, NO_EFFECTS)._replace(kind=Purity.EFFECT)
        self._overwritten = overwritten
        self._follow_effects()
        self.written_state: list[Tensor] = [
            *(tensor for effects in self.effects.values() for tensor in effects.writes_state),
            *(tensor for node in self.first_write for tensor in tensors_of(self.attributes.get(node, ()))),
        ]

    def mark_as_copies(self, nodes: Collection[Node]) -> None:
        """Takes note that these nodes, which might have been views, are not."""
        for node in nodes:
            self.effects[node] = self.effects[node]._replace(aliases=())
        self._follow_effects()

    def _follow_effects(self) -> None:
        self._trace_backwards()
        while self._hide_private_writes():  # a hidden write can be dead, and its going can make another private
            self._trace_backwards()
        self.first_write.update(dict.fromkeys(self._overwritten, 0))

    def _find_effects(self) -> None:
        known = self.effects
        rules: dict[int, Rule] = {}
        switches: list[Node] = []
        effect = Purity.EFFECT  # reading an enum's member is slow
        for node in self.nodes:
            op, target = node.op, node.target
            if op == "call_function":
                rule = rules.get(id(target))
                if rule is None:
                    rule = rules[id(target)] = self._function_rule(target)
                effects = rule(node, known)
            elif op == "get_attr":
                self.attributes[node] = fetch(self.gm, node)
                continue
            elif op == "call_method":
                effects = method_rule(target)(node, known)
            elif op == "call_module":
                effects = self._call_module(node)
            else:
                continue
            if effects is not NO_EFFECTS:
                known[node] = effects
                if effects.kind is effect:
                    name, inner = operator_name(node), self.subgraphs.get(node, ())
                    if name.startswith(SWITCHES) or any(sub.changes_settings for sub in inner):
                        switches.append(node)
                    if name in _DIFFERENTIATING or any(sub.differentiates for sub in inner):
                        self.differentiates = True
        if switches:
            self._bar_other_modes(set(switches))

    def _function_rule(self, target: Any) -> Rule:
        if isinstance(target, HigherOrderOperator):
            return self._higher_order
        rule = function_rule(target)
        if not is_marked_impure(target) or (isinstance(target, OpOverload) and target.namespace == "aten"):
            return rule

        def marked(node: Node, known: Mapping[Node, CallEffects]) -> CallEffects:
            effects = rule(node, known)
            return effects if effects.kind is Purity.CHECK or effects.writes else effects._replace(kind=Purity.EFFECT)

        return marked

    def _bar_other_modes(self, switches: set[Node]) -> None:
        barred, self.changes_settings = under_other_settings(self.nodes, switches)
        for node in barred:
            effects = self.effects.get(node, NO_EFFECTS)
            self.effects[node] = effects._replace(kind=Purity.EFFECT if effects.kind else Purity.BARRIER)

    def _call_module(self, node: Node) -> CallEffects:
        module = fetch(self.gm, node)
        if isinstance(module, GraphModule) and not is_customised(module):
            return self._call_graphs(node, [module], None if node.kwargs else node.args)
        return module_effects(node, module, may_train=self.may_train)

    def _higher_order(self, node: Node, _: Mapping[Node, CallEffects]) -> CallEffects:
        name = operator_name(node)
        bodies = [n for n in node.all_input_nodes if isinstance(self.attributes.get(n), GraphModule)]
        if not bodies or name not in ("cond", *_WRAPPERS, *_LOOPS):
            return unknown_effects(node)
        graphs = [self.attributes[body] for body in bodies]
        if name in _LOOPS:  # a loop that runs no step returns its inputs
            return self._call_graphs(node, graphs, None)._replace(aliases=tuple(node.all_input_nodes))
        operands: Any = node.args[3] if name == "cond" else node.args[node.args.index(bodies[0]) + 1 :]
        return self._call_graphs(node, graphs, operands if isinstance(operands, Sequence) else None)

    def _call_graphs(self, node: Node, graphs: list[GraphModule], operands: Sequence[Any] | None) -> CallEffects:
        """Sums up subgraphs. Without `operands`, any input of the node may be any placeholder."""
        inner = [Analysis(graph, may_train=self.may_train, is_impure=self.is_impure) for graph in graphs]
        self.subgraphs[node] = inner
        kinds = {effects.kind for sub in inner for n, effects in sub.effects.items() if n in sub.live}
        aliases: list[Node] = []
        writes: list[Node] = []
        written_state: list[Tensor] = []
        for sub in inner:
            inputs = [n for n in sub.nodes if n.op == "placeholder"]
            matched = operands is not None and len(operands) == len(inputs)
            for position, placeholder in enumerate(inputs):
                passed = operands[position] if operands and matched else node.all_input_nodes
                aliases += nodes_in(passed) if placeholder in sub.escaping else ()
                writes += nodes_in(passed) if placeholder in sub.first_write else ()
            # A tensor that the subgraph hands out can be written outside, where nothing links it to its owner.
            handed_out = [t for n in sub.escaping for t in tensors_of(sub.attributes.get(n, ()))]
            written_state += sub.written_state + handed_out
        has_effect = writes or written_state or (Purity.BARRIER in kinds and kinds & {Purity.CHECK, Purity.UNVERIFIED})
        return CallEffects(
            Purity.EFFECT if has_effect else max(kinds, default=Purity.PURE),
            tuple(aliases),
            tuple(writes),
            reads_state=tuple(tensor for graph in graphs for tensor in tensors_of(graph)),
            writes_state=tuple(written_state),
        )

    def _hide_private_writes(self) -> bool:
        """`(w * 2).relu_()` is as good as functional: no other node can see the tensor change."""
        candidates = [
            (node, effects)
            for node, effects in self.effects.items()
            if len(effects.writes) == 1 and effects.aliases == effects.writes and effects.kind is Purity.PURE
        ]
        if not candidates:
            return False
        position = {node: i for i, node in enumerate(self.nodes) if node in self.live}
        views = Counter(base for node in position for base in self.effects.get(node, NO_EFFECTS).aliases)
        private, before = self._private, len(self._private)
        for node, effects in candidates:
            (base,) = effects.writes
            origin = self.effects.get(base, NO_EFFECTS)
            is_new = base.op.startswith("call_") and not origin.aliases and origin.kind is Purity.PURE
            is_unshared = (is_new or base in private) and views[base] == 1
            if is_unshared and all(position.get(user, 0) <= position[node] for user in base.users):
                private.add(node)
                self.consumed.add(base)
                self.effects[node] = effects._replace(writes=())
        return len(private) > before

    def _trace_backwards(self) -> None:
        live, first_write, escaping, known = self.live, self.first_write, self.escaping, self.effects
        for found in (live, first_write, escaping):
            found.clear()
        droppable = Purity.PURE, Purity.BARRIER
        for position, node in zip(range(len(self.nodes) - 1, -1, -1), reversed(self.nodes)):
            effects = known.get(node)
            if effects is not None and (effects.writes or effects.kind not in droppable):
                live.add(node)
            elif node not in live:
                if node.op == "output":
                    escaping.update(node.all_input_nodes)
                elif node.op != "placeholder" or node in self.attributes:
                    continue
                live.add(node)
            live.update(node._input_nodes)
            if effects is None:
                continue
            for written in effects.writes:
                first_write[written] = position
            if node in first_write:
                for base in effects.aliases:
                    first_write[base] = min(first_write[node], first_write.get(base, len(self.nodes)))
            if node in escaping:
                escaping.update(effects.aliases)
