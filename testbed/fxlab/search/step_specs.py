"""How to make a step that shows in a graph as a given operator."""

import random

from fxgen.toolkit import TABLE, Settings, rules_for, steering
from fxlab.judge.wants import stem
from fxlab.search.aim import rules_named

# A graph of torch's functions shows how each call was spelled.
_SPELLINGS: dict[str, dict[str, object]] = {
    "operator": {"infix": True},
    "torch": {"infix": False, "form": "torch"},
    "F": {"form": "F"},
    "": {"infix": False, "form": "method"},
}
_OF_NODE_KINDS = {"call_function": ("neg", "mul"), "call_method": ("neg", "clone"), "call_module": ("ReLU", "Linear")}


def registered_specs(operator: str, settings: Settings) -> list[steering.StepSpec]:
    """Calls of the operator itself. The first that are asked for take a search, of up to a second or so."""
    is_narrowed = any(name not in settings.rules for name, rule in TABLE.items() if not rule.needs)
    rules = {} if is_narrowed or "::" not in operator else rules_for(operator)
    return [
        steering.StepSpec(name, {})
        for name, rule in rules.items()
        if all(getattr(settings, need) for need in rule.needs)
    ]


def specs_of(operator: str, settings: Settings, rng: random.Random, tries: int) -> list[steering.StepSpec]:
    """Each is repeated by how likely it is to do. Rules come first, since they write what people do."""
    name = stem(operator)
    rules = [rule for rule in _OF_NODE_KINDS.get(operator, ()) if rule in settings.rules]
    rules += rules_named({name: 1}, settings.rules)
    if operator.startswith("nn.") or tries < 2:
        rules = [rule for rule in rules if rule in (name, name.lstrip("_").removesuffix("_copy"))] or rules
    if "::" not in operator:
        choices = _SPELLINGS.get("" if operator == "call_method" else operator.rpartition(".")[0], {})
        return [steering.StepSpec(rule, choices) for rule in rules]
    # No way of writing `x + 2` gives `add.Scalar`, so later tries call the overload itself.
    function = f"torch.ops.{operator.replace('::', '.')}" if tries >= 2 and rng.random() < 0.4 else ""
    overload = operator.partition(".")[2]
    choices = (
        {"with_scalar": "Scalar" in overload} if "Scalar" in overload or (overload == "Tensor" and not tries) else {}
    )
    return [steering.StepSpec(rule, choices, function) for rule in rules]
