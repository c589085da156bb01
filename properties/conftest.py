import math

import pytest
from hypothesis import settings


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param


@pytest.fixture
def short_search():
    """`check_pass` tries ten programs for each of the profile's examples. This leaves it about one."""
    usual = settings()
    settings.register_profile("properties", usual, max_examples=math.ceil(usual.max_examples / 12))
    settings.load_profile("properties")
    yield
    settings.register_profile("properties", usual)
    settings.load_profile("properties")
