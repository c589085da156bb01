import shutil
from pathlib import Path

import pytest

from tests.cli.running import Command, end_session


@pytest.fixture
def folder(tmp_path):
    """Where the user works."""
    (folder := tmp_path / "project").mkdir()
    shutil.copy(Path(__file__).with_name("my_passes.py"), folder)
    return folder


@pytest.fixture
def fxlab(folder, tmp_path):
    started = []

    def start(*args, prepare=None, cwd=folder):
        started.append(Command(cwd, tmp_path / f"command-{len(started)}", args, prepare))
        return started[-1]

    yield start
    for command in started:
        end_session(command.pid)
