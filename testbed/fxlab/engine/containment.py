"""Reproducers of failures that end, block or exhaust the process that they run in."""

from fxlab.oracles.mismatch import Mismatch

FATAL = ("crash", "hang", "memory")

_MAIN = 'if __name__ == "__main__":\n    test_reproducer()\n'
_TEST = '''def test_reproducer():
    """Uses a process of its own, which the failure may end with any status, 0 included."""
    import subprocess
    import sys

    code = f"import runpy; runpy.run_path({__file__!r})['reproduce'](); print('ran to its end')"
    child = subprocess.run([sys.executable, "-X", "faulthandler", "-c", code], stdout=subprocess.PIPE)
    assert b"ran to its end" in child.stdout, f"the process ends early, with status {child.returncode}"
'''


def contained(script: str, mismatch: Mismatch) -> str:
    """Otherwise a pass that exits with status 0 would make its reproducer pass, and a segfault would end pytest."""
    if mismatch.kind not in FATAL and "SystemExit" not in mismatch.origin:
        return script
    before, _, body = script.removesuffix(_MAIN).rpartition("\ndef test_reproducer():\n")
    return f"{before}\ndef reproduce():\n{body}{_TEST}\n\n{_MAIN}"
