from tests.cli.conftest import folder, fxlab  # noqa: F401
