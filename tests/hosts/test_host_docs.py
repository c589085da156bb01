"""The examples on the hosts' pages run."""

import pytest

from tests.pages import HOST_PAGES, run_tests_of


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("page", HOST_PAGES, ids=lambda page: page.name)
def test_examples_run(page, effort, tmp_path, monkeypatch):
    pytest.importorskip(HOST_PAGES[page])
    monkeypatch.chdir(tmp_path)
    effort(1)
    assert run_tests_of(page)
