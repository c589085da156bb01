"""The hosts that examples/ describes from outside."""

import pytest
import typer

from fxlab.cli.host import host
from tests.pages import ROOT

EXAMPLES = ROOT / "examples" / "hosts"
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("file", sorted(EXAMPLES.glob("*.py")), ids=lambda file: file.stem)
def test_each_is_short_and_uses_only_public_names(file):
    text = file.read_text()
    assert len(text.splitlines()) < 40 and "from fxlab" not in text and "import fxlab." not in text


def test_the_manual_shows_the_first_as_it_is():
    assert (EXAMPLES / "nxp_host.py").read_text().partition("\n\n")[2] in (ROOT / "docs" / "hosts.md").read_text()


@pytest.mark.parametrize(
    ("described", "a_pass"),
    [
        ("nxp_host.py:Nxp", "executorch.backends.nxp.aten_passes.fuse_batch_norm_with_conv_pass"),
        ("samsung_host.py:Samsung", "executorch.backends.samsung._passes.replace_scalar_ops"),
    ],
)
def test_everyday_models_get_through(described, a_pass, capsys):
    pytest.importorskip("executorch")
    with pytest.raises(typer.Exit) as ended:
        host(f"{EXAMPLES}/{described}", [a_pass])
    assert ended.value.exit_code == 0 and "fired on 1 of" in capsys.readouterr().out
