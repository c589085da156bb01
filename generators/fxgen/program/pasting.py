"""How Hypothesis prints what was drawn: the source to read, in a call that can be pasted into `@example`."""

import base64
import json
import re
import zlib
from typing import Any, NamedTuple

from fxgen.program.calls import Call
from fxgen.program.encoding import encode
from fxgen.program.records import ProgramData
from fxgen.program.rendering import call_source, classes

_TOKEN = re.compile(r"# restored from this line alone: ([\w=-]+)")


class Recipe(NamedTuple):
    """What a strategy made of a program."""

    form: str = "program"  # or "module", "graph", "symbolic graph", "inputs"
    device: str = "cpu"
    call: Call | None = None  # for inputs other than the example


def pasteable(program: ProgramData, recipe: Recipe) -> str:
    data = json.dumps({"program": encode(program), **recipe._asdict()}, separators=(",", ":"))
    token = base64.urlsafe_b64encode(zlib.compress(data.encode(), 9)).decode()
    inputs = call_source(program, recipe.call or Call(program.bindings), recipe.device)
    sizes = ", ".join(f"{name}={value}" for name, value in (recipe.call or program).bindings if name[0] == "s")
    lines = [
        "fxgen.restore(r'''",
        classes(program, recipe.device),
        f"args, kwargs = {inputs}",
        *([f"# symbolic sizes: {_shapes(program)}, with {sizes}"] if sizes else []),
        f"# restored from this line alone: {token}",
        "''')",
    ]
    return "\n".join(lines)


def _shapes(program: ProgramData) -> str:
    return ", ".join(f"x{index} is {leaf.type.shape}" for index, leaf in enumerate(program.input_leaves()))


def show(printer: Any, program: ProgramData, recipe: Recipe) -> None:
    """The body of a `_repr_pretty_` method, which Hypothesis and IPython call."""
    for number, line in enumerate(pasteable(program, recipe).splitlines()):
        if number:
            printer.break_()
        printer.text(line)


def read(text: str) -> tuple[dict[str, Any], Recipe]:
    """The stored program and the recipe in what `pasteable` wrote. Raises ValueError if they are missing or cut."""
    if not (token := _TOKEN.search(text)):
        raise ValueError("restore() takes the text that Hypothesis printed, with its line '# restored from ...'")
    try:
        data = json.loads(zlib.decompress(base64.urlsafe_b64decode(token[1])))
        call = data["call"] and Call(tuple(map(tuple, data["call"][0])), *data["call"][1:])
        return data["program"], Recipe(data["form"], data["device"], call)
    except (ValueError, LookupError, TypeError, zlib.error) as error:
        raise ValueError(f"the line '# restored from ...' is damaged; copy it whole ({error})") from error
