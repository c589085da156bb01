"""The calls that OpInfo gave, kept in the user's cache folder: reading them takes a while, once for each torch."""

import gzip
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from platformdirs import user_cache_path

Catalogue = dict[str, list[dict[str, Any]]]
_HERE = Path(__file__).parent
_SOURCES = (_HERE / "harvest.py", _HERE / "transcribing.py", _HERE.parents[1] / "calls/vetting.py")
_LITERAL = (
    r"""[-+@\s,(\[]|[)\]](?!\s*\()|\d[\d.e]*j?|['"][\w\s,>-]*['"]|\.\.\.|\w+=|True|False|None|(?:float|slice)\("""
)
_OPERATOR = (
    r"(?:torch(?:\.(?:linalg|fft|masked|special|signal\.windows|ops\.aten(?:\.(?!from_file|save)\w+(?=\.))?))?|F|\$\d+)"
    r"\.(?!load|save|compile|from_file|__(?!r(?:add|and|div|matmul|mod|mul|or|pow|sub|xor)__|getitem__))\w+"
)
# Programs run these calls, so a cache may hold nothing but operators and literals.
_PLAIN_CALL = re.compile(rf"(?:{_OPERATOR}|\$\d+|\$device|\.resolve_conj\(|{_LITERAL})++")


def cache_file() -> Path:
    """Its name changes with torch and with the code that fills it, so it is never stale."""
    digest = hashlib.sha256(b"".join([torch.version.git_version.encode(), *(path.read_bytes() for path in _SOURCES)]))
    return user_cache_path("fxlab") / f"opinfo-{torch.__version__}-{digest.hexdigest()[:12]}.json.gz"


def _harvested() -> str:
    print("fxgen: reading torch's OpInfo. This takes about half a minute, once for each torch.", file=sys.stderr)
    fixed = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONHASHSEED": "0", "CUDA_VISIBLE_DEVICES": ""}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "fxgen.ops.opinfo.harvest", str(path := Path(folder, "calls.json"))]
        done = subprocess.run(command, env=os.environ | fixed, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"can't read torch's OpInfo; `ops=` without 'opinfo' avoids it:\n{done.stderr[-1000:]}")
        return path.read_text()


def _plain_calls(text: str | bytes) -> Catalogue:
    given = json.loads(text)
    plain = {name: [call for call in given[name] if _PLAIN_CALL.fullmatch(call["code"])] for name in given}
    return {name: calls for name, calls in plain.items() if calls}


def _cached(path: Path) -> Catalogue:
    """Empty if it is missing or damaged, which gzip's checksum shows."""
    with suppress(OSError, EOFError, zlib.error, ValueError, LookupError, TypeError, AttributeError):
        return _plain_calls(gzip.decompress(path.read_bytes()))
    return {}


@cache
def catalogue() -> Catalogue:
    """The same calls whether or not the cache is warm, whole or writable."""
    path, text = cache_file(), None
    if calls := _cached(path):
        return calls
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if calls := _cached(path):  # another process may have held the lock to fill it
                return calls
            path.write_bytes(gzip.compress((text := _harvested()).encode()))
    return _plain_calls(text or _harvested())
