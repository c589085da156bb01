"""Known findings in `ShapeProp`, and in the fake kernels that it runs."""

import re

from fxlab.known.records import Evidence, Known

_FAKE = ("torch-shapes-fake", "torch-shapes-symbolic")


def _side_effects(e: Evidence) -> bool:
    if e.says("propagation changes the random state"):
        return bool(e.facts.draws)
    if e.says("propagation changes attribute"):
        return e.facts.writes_weight
    return e.says("propagation changes input") and any(ran.step.writes in e.facts.inputs for ran in e.facts.writes)


def _strides(name: str, operators: str) -> Known:
    """A fake kernel whose strides are wrong when an operand isn't contiguous."""

    def signature(e: Evidence) -> bool:
        named = re.fullmatch(rf"(stride|memory_format) of ({operators})(\.\w+)?", e.mismatch.origin)
        return named is not None and e.facts.has_odd_layout

    return Known(name, _FAKE, signature)


KNOWN = (
    _strides("fake_batch_norm_strides", r"\w*batch_norm\w*|BatchNorm.d"),
    _strides("fake_logsigmoid_strides", r"log_?sigmoid(_forward)?"),
    _strides("fake_scalar_power_strides", r"pow(?!\.Tensor)"),
    _strides("fake_roll_strides", "roll"),
    _strides("fake_index_fill_strides", "index_fill"),
    _strides("fake_one_hot_strides", "one_hot"),
    _strides("fake_interpolate_strides", "interpolate|upsample_(nearest|linear)1d"),
    _strides(
        "fake_binary_operand_order", r"copysign|xlogy|floor_?div(ide)?|div(?!\.Tensor$)|logaddexp|logical_(and|or|xor)"
    ),
    _strides("fake_pad_strides", "(replication|reflection)_pad[23]d|pad"),
    _strides("fake_max_pool1d_strides", "_?max_pool1d"),
    _strides("fake_dropout_copies", "[dD]ropout"),
    Known("shape_prop_has_side_effects", ("torch-shapes-real",), _side_effects, in_contract=False),
    Known("fake_conv_backward_bias_shape", _FAKE, in_contract=False),
    Known("fake_lstm_workspace_shape", _FAKE, lambda e: e.says(r"\[3\] \(mkldnn_rnn_layer\S* has shape \[0\] on")),
)
