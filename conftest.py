import gc
import uuid

import pytest
from hypothesis import settings


def pytest_configure(config):
    gc.set_threshold(50_000)  # a full collection walks all of torch, and tests make many short-lived graphs
    if not config.getoption("hypothesis_profile"):
        settings.load_profile("fxlab-quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip(f"needs a GPU, and torch {torch.__version__} finds none")


@pytest.fixture(autouse=True)
def _own_store_of_findings(tmp_path_factory, monkeypatch):
    """So that no test is handed another's finding."""
    monkeypatch.setenv("FXLAB_DIR", str(tmp_path_factory.getbasetemp() / f"store-{uuid.uuid4().hex}"))
