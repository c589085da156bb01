import pytest
from hypothesis import settings


@pytest.fixture
def effort():
    """Sets `max_examples`, and so the effort of `check_pass`, for one test."""
    before = settings.get_current_profile_name()

    def set_effort(max_examples):
        settings.register_profile("effort", settings.get_profile("fxlab-quick"), max_examples=max_examples)
        settings.load_profile("effort")

    yield set_effort
    settings.load_profile(before)
