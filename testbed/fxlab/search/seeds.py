"""Seeds: the graphs that a pass was given in its own tests, stored as programs for later checks of that pass."""

import hashlib
import json
import os
import re
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from fxgen import Program
from fxgen.toolkit import base_namespace, imports, storage
from fxlab.errors import Notice, first_line
from fxlab.findings.store import write_atomically
from fxlab.irs.table import IRS
from fxlab.subjects.identity import code_owner, identity_of
from fxlab.subjects.subject import Subject

FORMAT, FORMAT_VERSION = "fxlab-seed", 1
_MOST_SEEDS = 200  # that one check loads for one pass: the newest


class Seed(NamedTuple):
    program: Program
    ir: str | None  # that the graph seemed to be in, unless the pass's host says
    test: str  # the first that gave it to the pass


def store_folder() -> Path:
    return Path(os.environ.get("FXLAB_DIR", ".fxlab")).absolute()


def _folder(name: str, ending: str = "") -> Path:
    return store_folder() / "seeds" / (re.sub(r"[^\w.]", "_", name, flags=re.ASCII)[:200] + ending)


def folder_of(identity: str) -> Path:
    return _folder(identity.replace(":", "."), f"-{hashlib.sha256(identity.encode()).hexdigest()[:6]}")


def _folder_before_identities(given: Any) -> Path:
    """Passes of one name shared it, if their modules' names ended alike."""
    owner = code_owner(given)
    named = getattr(getattr(given, "__self__", given), "pass_name", None)
    parts = [str(owner.__module__).rpartition(".")[2], owner.__qualname__, named]
    return _folder(".".join(part for part in parts if isinstance(part, str)))


def _folders(subject: Subject) -> list[Path]:
    """Its own first. An instance or a partial also takes the seeds of its class or function."""
    identities = [subject.identity, *(identity_of(each) for one in subject.passes for each in (one, code_owner(one)))]
    return list(dict.fromkeys([*map(folder_of, identities), *map(_folder_before_identities, subject.passes)]))


def save(identity: str, seed: Seed) -> None:
    """A seed is named by its program, so watching the same tests again adds nothing."""
    program = storage.dump(seed.program)
    record = {"format": FORMAT, "format_version": FORMAT_VERSION, "ir": seed.ir, "test": seed.test, "program": program}
    (folder := folder_of(identity)).mkdir(parents=True, exist_ok=True)
    name = hashlib.sha256(json.dumps(program).encode()).hexdigest()[:16]
    write_atomically(folder / f"{name}.json", json.dumps(record) + "\n")


def _record(path: Path) -> dict[str, Any]:
    record = json.loads(path.read_bytes())
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise ValueError("it isn't a seed")
    if type(version := record.get("format_version")) is not int or version > FORMAT_VERSION:
        raise ValueError(f"it has format version {version!r:.20}; upgrade fxlab to read it")
    if record["ir"] not in (None, *IRS):
        raise ValueError(f"it can't have the IR {record['ir']!r:.40}")
    return record


def _files(folder: Path) -> list[Path]:
    return sorted(sorted(folder.glob("*.json"), key=lambda path: -path.lstat().st_mtime)[:_MOST_SEEDS])


def seeds_of(subject: Subject) -> list[Seed]:
    """A file that can't be used is passed over, with a warning."""
    seeds = []
    for path in (path for folder in _folders(subject) for path in _files(folder)):
        try:
            record = _record(path)
            seed = Seed(storage.load(record["program"]), record["ir"], record["test"])
            base_namespace(imports(seed.program))  # the module that defined one of its operators may be gone
        except Exception as error:
            warnings.warn(f"passed over the seed {path}: {first_line(error)}", Notice, stacklevel=2)
        else:
            seeds.append(seed)
    return seeds


def usual_ir(subject: Subject) -> str | None:
    """The IR of most of the graphs that the pass's tests gave it."""
    irs = Counter[str | None]()
    for path in next(filter(None, map(_files, _folders(subject))), ()):
        with suppress(Exception):  # `seeds_of` says what is wrong with it
            irs[_record(path)["ir"]] += 1
    return irs.most_common(1)[0][0] if irs else None
