"""Known findings in `ShapeProp`, and in the fake kernels that it runs."""

from fxlab.known.records import Evidence, Known

_FAKE = ("torch-shapes-fake", "torch-shapes-symbolic")


def _side_effects(e: Evidence) -> bool:
    if e.says("propagation changes the random state"):
        return bool(e.facts.draws)
    if e.says("propagation changes attribute"):
        return e.facts.writes_weight
    return e.says("propagation changes input") and any(ran.step.writes in e.facts.inputs for ran in e.facts.writes)


KNOWN = (
    Known("shape_prop_has_side_effects", ("torch-shapes-real",), _side_effects, in_contract=False),
    Known("fake_conv_backward_bias_shape", _FAKE, in_contract=False),
)
