"""The calls that OpInfo gave, kept in the user's cache folder: reading them takes a while, once for each torch."""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from platformdirs import user_cache_path

Catalogue = dict[str, list[dict[str, Any]]]
_HERE = Path(__file__).parent
_MAKERS = (_HERE / "harvest.py", _HERE / "transcribing.py", _HERE.parent / "vetting.py")


def cache_file() -> Path:
    """Its name changes with torch and with the code that fills it, so it is never stale."""
    digest = hashlib.sha256(b"".join([torch.version.git_version.encode(), *(path.read_bytes() for path in _MAKERS)]))
    return user_cache_path("fxlab") / f"opinfo-{torch.__version__}-{digest.hexdigest()[:12]}.json"


def _harvested() -> str:
    print("fxgen: reading torch's OpInfo. This takes about half a minute, once for each torch.", file=sys.stderr)
    fixed = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONHASHSEED": "0", "CUDA_VISIBLE_DEVICES": ""}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "fxgen.ops.opinfo.harvest", str(path := Path(folder, "calls.json"))]
        done = subprocess.run(command, env=os.environ | fixed, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"can't read torch's OpInfo; `ops=` without 'opinfo' avoids it:\n{done.stderr[-1000:]}")
        return path.read_text()


@cache
def catalogue() -> Catalogue:
    """The same calls whether or not the cache is warm, whole or writable."""
    path, text = cache_file(), None
    with suppress(OSError, ValueError):
        return json.loads(path.read_text())
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            with suppress(OSError, ValueError):  # another process may have held the lock to fill it
                return json.loads(path.read_text())
            path.write_text(text := _harvested())
    return json.loads(text or _harvested())
