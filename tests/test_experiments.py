"""The experiments run from their command line, and save their data and a plot."""

import json
import runpy
import shutil
from pathlib import Path

import pytest
from hypothesis import strategies as st

from fxlab import experiment

FOLDER = Path(__file__).parents[1] / "experiments"
QUICK = ("bugs_against_program_size", "what_asserts_cost", "what_each_source_contributes", "which_folder_folds_most")


@pytest.fixture
def load(tmp_path):
    """From a copy, with none of the other scripts beside it."""
    return lambda name: runpy.run_path(shutil.copy(FOLDER / f"{name}.py", tmp_path))


@pytest.mark.parametrize("name", QUICK)
def test_an_experiment_saves_its_data_and_a_plot(load, name, tmp_path, capsys):
    load(name)["main"](["--seed", "3", "--budget", "0.01", "--out", str(tmp_path / "new")])
    saved, printed = json.loads((tmp_path / f"new/{name}.json").read_text()), capsys.readouterr()
    assert (saved["seed"], saved["budget"], saved["format_version"]) == (3, 0.01, 1) and len(saved["rows"]) >= 3
    assert (tmp_path / f"new/{name}.png").read_bytes().startswith(b"\x89PNG")
    assert all(str(next(iter(row.values()))) in printed.out for row in saved["rows"]) and "%" in printed.err


def test_the_seed_decides_what_is_tried(tmp_path):
    def drawn(seed):
        values = []

        def visit(value):
            values.append(value)
            if len(values) == 10:
                raise experiment._TimeIsUp
            return ""

        experiment.Experiment("any", seed, 600, tmp_path).sample(st.integers(), visit)
        return values

    assert drawn(1) == drawn(1) != drawn(2)


@pytest.mark.parametrize(
    ("option", "cause"),
    [(["--budget", "0"], "positive number"), (["--budget", "nan"], "positive number"), (["--out", __file__], "write")],
)
def test_a_wrong_call_is_refused_before_any_work(load, option, cause, capsys):
    with pytest.raises(SystemExit):
        load("what_asserts_cost")["main"](option)
    assert cause in capsys.readouterr().err
