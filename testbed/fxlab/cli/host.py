"""`fxlab host`: everyday models go through a host's description, which shows where that is wrong."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fxlab.errors import UsageError, first_line
from fxlab.reporting.text import printable

if TYPE_CHECKING:
    from fxlab.hosts.base import Host
    from fxlab.search.plan import Plan


def _passes(host: "Host", named: list[str]) -> list[Any]:
    """Those that are named, or else those of its pipelines, or else those in its packages."""
    from fxlab.hosts.base import kind_of_pass
    from fxlab.irs.table import IRS
    from fxlab.subjects.discovery import passes_in

    listed = {} if named else {kind_of_pass(each): each for ir in IRS for each in host.on(ir).pipeline()}
    targets = named or (() if listed else host.packages)
    found = [[name] if ":" in name else [each.reference for each in passes_in(name)] for name in targets]
    return [*listed.values(), *(reference for references in found for reference in references)]


def _faults(plan: "Plan", fired: list[str]) -> Iterator[str]:
    from fxlab.judge.verdict import Status
    from fxlab.search.fixed_programs import plain_program, real_models
    from fxlab.subjects.next_stage import refusal_of_the_untouched

    for ir in dict.fromkeys(plan.irs[:1] if plan.irs_are_guesses else plan.irs):
        for name, program in ({"a linear layer": plain_program()} | real_models()).items():
            # With `explain`, every result goes on to the next stage.
            case = replace(plan.case(program, ir), explain=True)
            verdict = plan.subject.judge(case)
            fired += [name] * verdict.fired
            if verdict.failed and verdict.mismatch and not verdict.mismatch.needs:
                yield f"on {name} ({ir.name}), {verdict.mismatch.message}"
            elif verdict.status is Status.CAPTURE:
                yield f"on {name} ({ir.name}), before the pass runs, {verdict.reason}"
            elif program is plain_program() and (error := refusal_of_the_untouched(plan.subject, case)):
                yield f"on {name} ({ir.name}), the next stage raises without the pass: {first_line(error)}"


def host(
    name: Annotated[
        str | None, typer.Argument(help="An entry point's name, or FILE:NAME. [default: the project's]")
    ] = None,
    passes: Annotated[list[str] | None, typer.Argument(help="Passes or packages. [default: the host's own]")] = None,
) -> None:
    """Test a host's description, by putting everyday models through each of its passes as it says."""
    from fxlab.naming import name_of
    from fxlab.search.options import CheckOptions
    from fxlab.search.plan import make_plan
    from fxlab.subjects.project import current_project, load_host

    if (described := load_host(name) if name else current_project().host()) is None:
        raise UsageError("name a host, or set tool.fxlab.host in pyproject.toml")
    try:
        given = _passes(described, passes or [])
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"{described.name}'s pipeline() raises {first_line(error)}") from error
    if not given:
        raise UsageError(f"{described.name} has neither a pipeline nor packages; name some passes after it")
    faulty = 0
    for each in given:
        fired, faults, irs = list[str](), list[str](), "no IR"
        try:
            plan = make_plan(each, CheckOptions(), described)
            irs = plan.ir_names
            is_unclaimed = described.packages and not described.claims(plan.subject.passes[0])
            faults += ["the host doesn't claim it"] * bool(is_unclaimed and passes)
            faults += _faults(plan, fired)
        except Exception as error:
            faults.append(str(error) if isinstance(error, UsageError) else first_line(error))
        faulty += bool(faults)
        label = name_of(each).rpartition(":")[2]
        print(printable(f"{'FAILED' if faults else 'ok':6} {label} on {irs}, fired on {len(set(fired))} of the models"))
        print("".join(f"       {printable(fault.splitlines()[0])}\n" for fault in faults), end="", flush=True)
    print(f"{described.name}: {len(given) - faulty} of {len(given)} passes take the everyday models")
    raise typer.Exit(1 if faulty else 0)
