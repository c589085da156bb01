"""Slow captures, kept on disk: for the other passes of a package, for the run without the pass, and for later runs."""

import gzip
import hashlib
import json
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from platformdirs import user_cache_path
from torch.export import ExportedProgram

from fxgen import Program
from fxlab._version import VERSION
from fxlab.irs.packing import packed, unpacked

_FORMAT = 3
_MOST_BYTES = 256 << 20


@cache
def _trim(folder: Path) -> None:
    """Once in each process. The oldest go first."""
    total = 0
    for file in sorted(filter(Path.is_file, folder.iterdir()), key=lambda file: -file.lstat().st_mtime):
        if (total := total + file.lstat().st_size) > _MOST_BYTES:
            file.unlink()


def _keep(file: Path, data: Any) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    _trim(file.parent)
    draft = file.with_name(uuid.uuid4().hex)
    draft.write_bytes(gzip.compress(json.dumps(data).encode(), 1))  # its checksum shows damage
    draft.replace(file)


@cache
def _edition(package: str) -> str:
    """The files' times, and not a version, since a host's maintainers edit it in place."""
    folders = find_spec(package).submodule_search_locations or ()  # type: ignore[union-attr]
    newest = max(file.stat().st_mtime_ns for folder in folders for file in Path(folder).rglob("*.py"))
    return f"{_FORMAT} {VERSION} {torch.__version__} {list(folders)} {newest}"


def _is_self_contained(program: Program, graph: ExportedProgram) -> bool:
    """A user's layer may change between runs."""
    torch_alone = all(line.split()[1].partition(".")[0] in ("torch", "math") for line in program.imports)
    return torch_alone and not graph.graph.find_nodes(op="get_attr")


@dataclass(frozen=True)
class CaptureCache:
    package: str  # the one whose code decides what a capture gives
    verifier: Callable[[], Any]  # gives the class of the programs' verifier

    def capture(
        self, program: Program, net: torch.nn.Module, make: Callable[[], ExportedProgram], options: Any
    ) -> ExportedProgram:
        """What `make` gives for this program with these options, from the disk if it is there."""
        text = f"{_edition(self.package)} {program.source('cpu')}{options or ''}"
        file = user_cache_path("fxlab") / "captures" / f"{hashlib.sha256(text.encode()).hexdigest()}.json.gz"
        with suppress(Exception):  # whatever is wrong with the cache costs only a capture
            return unpacked(json.loads(gzip.decompress(file.read_bytes())), net, self.verifier())
        graph = make()
        if _is_self_contained(program, graph):
            with suppress(Exception):
                _keep(file, packed(graph, net))
        return graph
