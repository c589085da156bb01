"""Running the examples in the docs."""

import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parent.parent
# The pages whose examples need an optional package, each with that package.
HOST_PAGES = {
    ROOT / "docs" / "executorch.md": "executorch",
    ROOT / "docs" / "tico.md": "tico",
    ROOT / "docs" / "runtimes.md": "onnxruntime",
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run(examples):
    """From a file, since fxlab reads the source of a pass."""
    script = Path("example.py").absolute()
    script.write_text("\n".join(examples))
    return runpy.run_path(str(script), run_name="__main__")


def run_tests_of(page):
    tests = [test for name, test in run(blocks(page, "python")).items() if name.startswith("test_")]
    for test in tests:
        test()
    return len(tests)
