"""Short `check_pass` searches of the built-in subjects, in all of their IRs and under all the default oracles."""

import math

import pytest
from hypothesis import settings

import fxlab
from fxlab.testing import on_each_device

pytestmark = [pytest.mark.filterwarnings("ignore"), on_each_device()]
OURS = "fold split shapes-real shapes-fake shapes-symbolic asserts trace trace-outplace tracker"
PYTORCHS = """export-fold export-fold-constrained constant-graph inductor-fold split-const shapes-real shapes-fake
shapes-symbolic asserts export-asserts dynamo-asserts jit-trace tracker"""


@pytest.fixture(autouse=True)
def short_search(name):
    """`check_pass` tries ten programs for each of the profile's examples. This leaves it about one."""
    usual = settings()
    share = 3 if name == "export-fold-constrained" else 12  # it may fold only every other node, so it fires less
    settings.register_profile("properties", usual, max_examples=math.ceil(usual.max_examples / share))
    settings.load_profile("properties")
    yield
    settings.register_profile("properties", usual)
    settings.load_profile("properties")


@pytest.mark.parametrize("name", OURS.split())
def test_a_search_finds_nothing_in_ours(name, device):
    fxlab.check_pass(f"fxlab-{name}", device=device)


@pytest.mark.parametrize("name", PYTORCHS.split())
def test_pytorchs_have_only_their_catalogued_defects(name, device):
    fxlab.check_pass(f"torch-{name}", device=device)
