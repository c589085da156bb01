"""What each of the five systems must do, ours and PyTorch's alike."""

from hypothesis import given

from properties.examination import examined, on_each_ir


def holds_on_generated_programs(name, ir, device):
    with examined(name, ir, device) as subject:

        @subject.settings
        @given(subject.programs)
        def holds(program):
            subject.assert_matches_eager(program)

        holds()


@on_each_ir(
    "fxlab-fold",
    "fxlab-split",
    "torch-export-fold",
    "torch-export-fold-constrained",
    "torch-constant-graph",
    "torch-inductor-fold",
    "torch-split-const",
)
def test_folded_graphs_match_eager(name, ir, device):
    """In structure, values, state, aliasing, randomness and checks, over repeated calls and at other sizes."""
    holds_on_generated_programs(name, ir, device)


@on_each_ir(*(f"{owner}-shapes-{mode}" for owner in ("fxlab", "torch") for mode in ("real", "fake", "symbolic")))
def test_propagated_shapes_are_those_of_a_real_run(name, ir, device):
    """On every node; symbolic sizes evaluate to the real ones at other input sizes; and nothing else changes."""
    holds_on_generated_programs(name, ir, device)


@on_each_ir("fxlab-asserts", "torch-asserts", "torch-export-asserts", "torch-dynamo-asserts")
def test_assert_inserted_graphs_match_eager(name, ir, device):
    """The same values on good inputs, and an error exactly when eager raises."""
    holds_on_generated_programs(name, ir, device)


@on_each_ir("fxlab-trace", "fxlab-trace-outplace", "torch-jit-trace")
def test_traces_replay_like_eager_or_have_warned(name, ir, device):
    """On new values and sizes, by position and by keyword."""
    holds_on_generated_programs(name, ir, device)


@on_each_ir("fxlab-tracker", "torch-tracker")
def test_trackers_charge_each_operator_to_its_modules(name, ir, device):
    """Forward and backward, without changing any result."""
    holds_on_generated_programs(name, ir, device)
