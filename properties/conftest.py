import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """So that `-m cuda` selects them. The files themselves use no mark that another project would have to register."""
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if item.nodeid.startswith("properties/") and parameters.get("device") == "cuda":
            item.add_marker(pytest.mark.cuda)
