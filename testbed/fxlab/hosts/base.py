"""What fxlab asks of the framework that a pass lives in."""

import copy
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from importlib import import_module
from typing import Any, Self

from fxlab import plugins
from fxlab.contract import Contract

# What a stack that runs models on devices answers for. It plans its own memory, and drops asserts.
ON_A_DEVICE = Contract(
    functional=True, finite=True, contiguous=True, static=True, dtypes=("float32", "int32", "int64"),
    allow=("aliasing", "checks"), tolerance={"steps": 1},  # type: ignore[arg-type]
)  # fmt: skip


class Host:
    """Subclass it, and override what differs. Import the framework inside the methods, since every check loads it."""

    name = "torch"
    packages: tuple[str, ...] = ()  # those that define its passes, or their base classes
    own_irs: tuple[str, ...] = ()  # those that only its passes take. The first has its dialect
    namespaces: tuple[str, ...] = ()  # of the harmless operators that its capture adds
    ir = ""  # fxlab sets this to the name of the IR that a check runs on

    manage: Any = None  # `manage(call, program)` is its pass manager, in which `call(gm)` runs the pass
    manages: tuple[str, ...] = ("gm", "graph")  # it does so for the passes that take these
    context: Callable[[], AbstractContextManager[Any]] | None = None  # what its operators need in order to run

    is_a_device = False  # its models are ordinary ones, and its passes say "not supported" with whatever exception
    is_general = False  # its passes are called in many ways, so fxlab's way is only a guess
    goes_on = True  # a result must be fit for `next_stage`, or else for being exported again
    is_strict = True  # a pass must report its changes, and a program that it returns must pass the verifier
    metadata_keys: tuple[str, ...] = ()  # those on which its later stages act, in place of an operator
    folds_quantization = False  # it keeps scales in metadata, so its graphs do without quantize operators
    lacks_int64 = False  # its device holds integers in 32 bits

    preamble: tuple[str, ...] = ()  # lines that must run before its packages are imported
    imports_first: Mapping[str, str] = {}  # by the start of a module's name, another module that it needs
    call_arguments: Mapping[str, Callable[[], Any]] = {}  # what makes each argument that it gives a pass by name

    def claims(self, a_pass: Any) -> bool:
        return any(self.defines(str(owner.__module__)) for owner in owners_of(a_pass))

    def defines(self, module: str) -> bool:
        return any(f"{module}.".startswith(f"{package}.") for package in self.packages)

    def irs(self, a_pass: Any) -> Sequence[Any]:
        """Names of IRs, or capture steps. With none, fxlab tries the plausible ones."""
        return self.own_irs[:1]

    def contract(self, a_pass: Any) -> Contract:
        return ON_A_DEVICE if self.is_a_device else Contract()

    def arguments(self) -> Mapping[str, Any]:
        """A class of passes is built with those of these that its constructor takes."""
        return {}

    def lifts(self, ir: str) -> bool:
        """Whether a pass gets an ExportedProgram's own graph, whose weights are placeholders, and not its module."""
        owner = host_of([], [ir])
        return ir not in self.own_irs and owner is not NO_HOST and owner.lifts(ir)

    def build(self, a_pass: type, program: Any) -> Any:
        """An instance of a class of passes, for one program. None leaves that to fxlab."""

    def run(self, a_pass: Any, program: Any) -> Any:
        """Calls a built pass on a GraphModule, or on an ExportedProgram if the host `lifts`.

        It may return whatever a pass may. Unless this is overridden, fxlab goes by the pass's signature.
        """
        return a_pass(program)

    def pipeline(self) -> Sequence[Any]:
        """Its passes on `self.ir`, in order. Those before the one under test run first, and are never blamed."""
        return ()

    def operators(self) -> Collection[Any] | None:
        """Those that its backend takes, if not all. A pass may fail loudly on a graph that has any other."""
        return None

    def next_stage(self, program: Any) -> Any:
        """Goes on with a pass's result, and raises if it can't."""

    def lowers_with(self, a_pass: Any) -> bool:
        """Whether `lower` runs the pass. If so, the pass may raise on the graphs that `lower` keeps from it."""
        return False

    def lower(self, program: Any) -> Any:
        """Puts a freshly exported program through the whole pipeline."""

    def operator(self, target: Any) -> Any:
        """The overload or the packet of torch's that an operator of its dialect stands for, or else None."""

    def in_dialect(self, overload: Any) -> Any:
        """The reverse of `operator`."""

    def reference(self, target: Any) -> str | None:
        """Where a reproducer finds an operator of its dialect, as module:name."""
        return None

    def kept_whole(self, operators: Collection[str]) -> Collection[str]:
        """The overloads that its capture must leave whole, for a pass that looks for these operators of its dialect."""
        return ()

    def on(self, ir: str) -> Self:
        host = copy.copy(self)
        host.ir = ir
        return host


NO_HOST = Host()


def overridden(host: Host, method: str) -> Any:
    """The host's own, or None."""
    return None if getattr(type(host), method) is getattr(Host, method) else getattr(host, method)


def kind_of_pass(a_pass: Any) -> Any:
    """Its function or its class."""
    a_pass = a_pass.func if isinstance(a_pass, partial) else a_pass
    return a_pass if inspect.isclass(a_pass) or inspect.isroutine(a_pass) else type(a_pass)


def owners_of(given: Any) -> Iterator[Any]:
    """The function or the classes that a pass is made of. A pass manager is made of its passes too."""
    given = inspect.unwrap(given.func if isinstance(given, partial) else getattr(given, "__self__", given))
    if inspect.isfunction(given):
        yield given
        return
    yield from (given if isinstance(given, type) else type(given)).__mro__
    held = getattr(given, "passes", ())
    for inner in held if isinstance(held, list | tuple) else ():
        yield from owners_of(inner)


def is_imported_by(a_pass: Any, *modules: str) -> bool:
    kind = kind_of_pass(a_pass)
    return not inspect.isroutine(kind) and any(
        kind is member for module in modules for member in vars(import_module(module)).values()
    )


def host_of(passes: Sequence[Any], irs: Sequence[Any] = ()) -> Host:
    """By the passes, or else by the IRs that were asked for. A backend goes before the framework that it is part of."""
    claiming = [host for host in plugins.hosts() if any(map(host.claims, passes))]
    kinds = [type(host) for host in claiming]
    nearest = (host for host in claiming if not any(type(host) in kind.__mro__[1:] for kind in kinds))
    by_ir = (host for host in plugins.hosts() if any(ir in vars(type(host)).get("own_irs", ()) for ir in irs))
    return next(nearest, None) or next(by_ir, NO_HOST)
