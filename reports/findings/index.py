"""Writes README.md from the catalogue in `fxlab.known` and the measurements in record.json."""

import argparse
import json
from pathlib import Path
from typing import Any

import torch

from fxlab.judge.trial import quiet
from fxlab.known.catalogue import CATALOGUE, SYSTEMS
from fxlab.known.matching import reproduces
from fxlab.known.records import Known

HERE = Path(__file__).parent
RECORD, README = HERE / "record.json", HERE / "README.md"
Record = dict[str, Any]


def probe(record: Record) -> None:
    with quiet():
        shown = [known.name for known in CATALOGUE if reproduces(known)]
    version = ".".join(torch.__version__.split(".")[:2])
    record["unprobed"].pop(version, None)
    record["absent"][version] = [known.name for known in CATALOGUE if known.name not in shown]


def _origin(record: Record, known: Known) -> str:
    seed, reported = record["unaided"].get(known.name), known.name in record["reported"]
    if seed is not None:
        return f"unaided, seed {seed}" + ("; reported before" if reported else "")
    return "written from a known report" if reported else record["other"][known.name]


def _finding(record: Record, known: Known) -> str:
    unshown = {version: [*absent, *record["unprobed"].get(version, ())] for version, absent in record["absent"].items()}
    versions = [version for version, names in sorted(unshown.items()) if known.name not in names]
    link = f"[{known.name}](../../testbed/fxlab/known/reproducers/{known.path.name})"
    contract = "inside" if known.in_contract else "outside"
    return f"| {link} | {known.cause} | {contract} | {', '.join(versions)} | {_origin(record, known)} |"


def _campaign(record: Record, campaign: Record) -> str:
    words = " ".join(campaign["subjects"])
    for variable, names in record["lists"].items():
        words = words.replace(names, f"${variable}")
    ir = f" --ir {campaign['ir']}" if "ir" in campaign else ""
    command = f"fxlab check {words}{ir} --jobs 1 --seed {campaign['seed']} --budget {campaign['budget']}"
    return f"| `{command}` | {campaign['seconds']} | {campaign['programs']} |"


def _counts(record: Record) -> dict[str, int]:
    reported, unaided = set(record["reported"]), set(record["unaided"])
    inside = {known.name for known in CATALOGUE if known.in_contract}
    return {
        "total": len(CATALOGUE),
        "inside": len(inside),
        "reported": len(reported),
        "rediscovered": len(reported & unaided),
        "reported_inside": len(reported & inside),
        "rediscovered_inside": len(reported & unaided & inside),
        "new": len(unaided - reported),
        "new_inside": len((unaided - reported) & inside),
        "minutes": sum(campaign["seconds"] for campaign in record["campaigns"]) // 60,
        "programs": sum(campaign["programs"] for campaign in record["campaigns"]),
    }


def render(record: Record) -> str:
    header = "| Reproducer | Cause | Contract | Shows on torch | Origin |\n|---|---|---|---|---|"
    tables = [
        "\n".join([f"## {system}\n", header, *(_finding(record, known) for known in records)])
        for system, records in SYSTEMS.items()
    ]
    campaigns = "\n".join(_campaign(record, campaign) for campaign in record["campaigns"])
    lists = "\n".join(f'{variable}="{names}"' for variable, names in record["lists"].items())
    unmet = set(record["reported"]) - set(record["unaided"])
    missed = ", ".join(f"`{known.name}`" for known in CATALOGUE if known.in_contract and known.name in unmet)
    template = (HERE / "README.template").read_text()
    return template.format(
        tables="\n\n".join(tables), campaigns=campaigns, lists=lists, missed=missed, **_counts(record)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--probe", action="store_true", help="first record which findings the installed torch shows")
    record = json.loads(RECORD.read_text())
    if parser.parse_args().probe:
        probe(record)
        RECORD.write_text(json.dumps(record, indent=1) + "\n")
    README.write_text(render(record))


if __name__ == "__main__":
    main()
