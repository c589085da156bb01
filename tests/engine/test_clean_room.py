"""A script that is tried in a fork finds nothing there that its caller has set up."""

import os

import torch

from fxlab.scripts import clean_room

TABLE = {}


def ending(*lines):
    return clean_room.run("\n".join(["import torch", *lines])).names


def test_the_users_modules_are_loaded_afresh(monkeypatch):
    monkeypatch.setitem(TABLE, "filled", True)
    root = f"import sys; sys.path.insert(0, {os.getcwd()!r})"
    assert ending(root, "from tests.engine.test_clean_room import TABLE", "assert not TABLE") == [clean_room.PASSES]


def test_the_callers_import_path_is_gone(monkeypatch, tmp_path):
    (tmp_path / "only_here.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    assert ending("import only_here") == ["ModuleNotFoundError"]


def test_torchs_configuration_is_its_own():
    with torch._dynamo.config.patch(verbose=True):
        assert ending("assert not torch._dynamo.config.verbose") == [clean_room.PASSES]


def test_the_callers_operators_and_patches_do_not_work(monkeypatch):
    @torch.library.custom_op("fxlab_clean_room::twice", mutates_args=())
    def twice(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    assert ending("torch.ops.fxlab_clean_room.twice(torch.ones(1))") == ["AttributeError"]
    monkeypatch.setattr(torch, "absolute", lambda x: torch.neg(x))
    assert ending("torch.absolute(torch.ones(1))") == ["NameError"]
