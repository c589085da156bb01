"""Known findings in `ShapeProp`, and in the fake kernels that it runs."""

import re

from fxlab.known.records import Evidence, Known
from fxlab.oracles.mismatch import Symptom

_FAKE = ("torch-shapes-fake", "torch-shapes-symbolic")


def _side_effects(e: Evidence) -> bool:
    if not e.shows(Symptom.SIDE_EFFECT):
        return False
    writes_input = any(ran.step.writes in e.facts.inputs for ran in e.facts.writes)
    return {"random": bool(e.facts.draws), "state": e.facts.writes_weight, "input": writes_input}[
        e.mismatch.places[0][0]
    ]


def _writes_container(e: Evidence) -> bool:
    held = {leaf.id for leaf in e.program.input_leaves() if leaf.holder}
    is_written = e.shows(Symptom.SIDE_EFFECT) and any(ran.step.writes in held for ran in e.facts.writes)
    return is_written and e.mismatch.places[0][0] == "input"


def _records(name: str, operator: str, path: str, field: str, recorded: str) -> Known:
    """A fake kernel that gets one field of one result wrong."""

    def signature(e: Evidence) -> bool:
        wrong = e.mismatch.details
        named = e.shows(Symptom.METADATA) and wrong.operator.startswith(operator)
        return named and (wrong.path, wrong.field, wrong.recorded) == (path, field, recorded)

    return Known(name, _FAKE, signature)


def _strides(name: str, operators: str) -> Known:
    """A fake kernel whose strides are wrong when an operand isn't contiguous."""

    def signature(e: Evidence) -> bool:
        wrong = e.mismatch.details
        if not e.shows(Symptom.METADATA) or wrong.field not in ("stride", "memory_format"):
            return False
        return bool(re.fullmatch(rf"({operators})(\.\w+)?", wrong.operator)) and e.facts.has_odd_layout

    return Known(name, _FAKE, signature)


KNOWN = (
    _strides("fake_batch_norm_strides", r"\w*batch_norm\w*|BatchNorm.d"),
    _strides("fake_logsigmoid_strides", r"log_?sigmoid(_forward)?|LogSigmoid"),
    _strides("fake_scalar_power_strides", r"pow(?!\.Tensor)"),
    _strides("fake_roll_strides", "roll"),
    _strides("fake_index_fill_strides", "index_fill"),
    _strides("fake_one_hot_strides", "one_hot"),
    _strides("fake_interpolate_strides", "interpolate|upsample_(nearest|linear)1d"),
    _strides(
        "fake_binary_operand_order", r"copysign|xlogy|floor_?div(ide)?|div(?!\.Tensor$)|logaddexp|logical_(and|or|xor)"
    ),
    _strides("fake_pad_strides", "(replication|reflection)_pad[23]d|pad|ReflectionPad2d"),
    _strides("fake_max_pool1d_strides", "_?max_pool1d|MaxPool1d"),
    _strides("fake_dropout_copies", "[dD]ropout"),
    _strides("fake_hardtanh_backward_strides", "hardtanh_backward"),
    _strides("fake_log_softmax_backward_strides", "_log_softmax_backward_data"),
    _strides("fake_layer_norm_backward_strides", "native_layer_norm_backward"),
    _strides("fake_angle_strides", "angle"),
    _strides("fake_max_unpool_strides", "max_unpool2d"),
    Known("shape_prop_has_side_effects", ("torch-shapes-real",), _side_effects, in_contract=False),
    Known("shape_prop_fake_writes_container", ("torch-shapes-fake",), _writes_container),
    Known("fake_slice_of_empty_raises", _FAKE),
    Known("fake_conv_backward_bias_shape", _FAKE, in_contract=False),
    _records("fake_lstm_workspace_shape", "mkldnn_rnn_layer", "[3]", "shape", "[0]"),
    _records("fake_weight_norm_dtype", "_weight_norm_interface", "[1]", "dtype", "torch.float16"),
)
