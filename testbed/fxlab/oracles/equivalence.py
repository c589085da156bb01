"""Compares a transformed callable with its reference, call by call."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import torch

from fxlab.errors import first_line
from fxlab.oracles.aliasing import changed_alias
from fxlab.oracles.exceptions import from_exception
from fxlab.oracles.mismatch import Mismatch
from fxlab.oracles.observation import Key, Observation, Probe, Runnable, observe
from fxlab.oracles.state import identical
from fxlab.oracles.values import Rounding, close

_ORACLE_OF = {"output": "values", "input": "state", "state": "state", "gradient": "gradients"}
_ASSERT_WORDS = ("Runtime assertion failed", "Expected cond to be True", "Invalid value range")


def _name(key: Key) -> str:
    group, path = key
    if group == "gradient":
        return f"the gradient of {'input' if path.startswith('[') else ''}{path}"
    return {"state": f"attribute {path}", "earlier": f"the previous call's output{path}"}.get(group, f"{group}{path}")


def real_strides(x: torch.Tensor) -> tuple[int, ...]:
    """The strides that mean something: none of an empty tensor, nor of a dimension of size 1."""
    return tuple(stride for size, stride in zip(x.shape, x.stride()) if size > 1 and x.numel())


class Comparison:
    """One transformed callable against the reference's observations."""

    def __init__(
        self,
        reference: Runnable,
        transformed: Runnable,
        probes: Sequence[Probe],
        oracles: Collection[str],
        expected: Sequence[Observation] | None = None,
        gradients: bool = False,
    ) -> None:
        self.reference, self.probes, self.oracles, self.gradients = reference, probes, oracles, gradients
        self.expected = expected or observe(reference, probes, gradients)
        self.written = {path for seen in self.expected for path in seen.written}
        # Only what the reference writes, or differentiates, has to be there.
        kept = {k: slot for k, slot in transformed.state.items() if k in self.written or gradients}
        self.transformed = replace(transformed, state=kept, private=[*transformed.private, *transformed.state.values()])
        self.actual = observe(self.transformed, probes, gradients)
        self.unstable_calls: set[int] = set()

    def _spell(self, key: Key, graph: bool) -> str:
        group, path = key
        side = "actual" if graph else "expected"
        if group == "gradient":
            source = self._spell(("input" if path.startswith("[") else "state", path), graph)
            return f"gradient({side}, {source})"
        if group == "state":
            return (self.transformed if graph else self.reference).state[path].source
        return {"output": side, "input": f"{side}_inputs", "earlier": "earlier"}[group] + path

    def _both(self, key: Key) -> tuple[str, str]:
        return self._spell(key, True), self._spell(key, False)

    def _rounding(self, call: int) -> Rounding:
        probes = self.probes[0 if self.written else call : call + 1]
        return Rounding(self.reference, self.transformed, probes, self.gradients)

    def _errors(self, call: int) -> Iterator[Mismatch]:
        expected, actual = self.expected[call].error, self.actual[call].error
        if expected is None and actual is not None:
            asserted = any(words in str(actual) for words in _ASSERT_WORDS)
            yield from_exception("checks" if asserted else "error", "eager runs, but the graph raises", actual)
        elif expected and not actual and self.probes[call].role == "breaking" and "checks" in self.oracles:
            yield Mismatch("checks", f"the graph returns, but eager raises {first_line(expected, 60)}")

    def _types(self, call: int, keys: list[Key]) -> Iterator[Mismatch]:
        """Removes from `keys` what can't be compared by value."""
        expected, actual = self.expected[call], self.actual[call]
        for key in list(keys):
            wanted, found = expected.values[key], actual.values.get(key)
            if found is None:
                keys.remove(key)
                continue
            differing = [name for name in ("shape", "dtype", "device") if getattr(wanted, name) != getattr(found, name)]
            if not differing:
                continue
            if "structure" not in self.oracles and "shape" not in differing:
                actual.values[key] = found.to(wanted)
                continue
            keys.remove(key)
            if "structure" not in self.oracles or (expected.random_state and "randomness" not in self.oracles):
                continue
            if (
                differing == ["shape"]
                and wanted.dim() == found.dim()
                and self._rounding(call).decides_shape(expected, key)
            ):
                self.unstable_calls.add(call)
                return
            name, (ours, theirs) = differing[0], self._both(key)
            message = f"{_name(key)} has {name} {getattr(found, name)}, but eager's has {getattr(wanted, name)}"
            yield Mismatch("structure", message, f"assert {ours}.{name} == {theirs}.{name}, {message!r}")

    def _values(self, call: int, keys: list[Key]) -> Iterator[Mismatch]:
        expected, actual = self.expected[call], self.actual[call]
        if "randomness" not in self.oracles and any(seen.random_state for seen in self.expected[: call + 1]):
            return
        keys = [key for key in keys if _ORACLE_OF[key[0]] in self.oracles]
        apart = [key for key in keys if not close(expected.values[key], actual.values[key])]
        rounding = self._rounding(call)
        if apart and (excess := rounding.excess(expected, actual, apart)):
            key, index = excess.key, excess.element
            found, wanted = actual.values[key][index].item(), expected.values[key][index].item()
            where = f" at {list(index)}" if index else ""
            message = f"{_name(key)}{where} is {found!r}, but eager's is {wanted!r}"
            ours, theirs = (f"torch.as_tensor({side})[{index}]" for side in self._both(key))
            check = f"torch.testing.assert_close({ours}, {theirs}, rtol=0, atol={excess.tolerance!r}, equal_nan=True)"
            kind = "randomness" if expected.random_state != actual.random_state else _ORACLE_OF[key[0]]
            yield Mismatch(kind, message, check, error=excess.error, tolerance=excess.tolerance)
        elif "bitwise" in self.oracles:
            yield from self._bits(call, keys)
        if rounding.unstable:
            self.unstable_calls.add(call)

    def _bits(self, call: int, keys: list[Key]) -> Iterator[Mismatch]:
        for key in keys:
            wanted, found = self.expected[call].values[key], self.actual[call].values[key]
            if not identical(wanted, found) or (wanted.signbit() != found.signbit())[wanted == 0].any():
                message, (ours, theirs) = f"{_name(key)} isn't bit for bit eager's", self._both(key)
                yield Mismatch(
                    "bitwise", message, f"assert repr({ours}.tolist()) == repr({theirs}.tolist()), {message!r}"
                )

    def _layout(self, call: int, keys: list[Key]) -> Iterator[Mismatch]:
        # A graph may keep a shared tensor under only one of its names.
        followed = self.written & self.transformed.state.keys()
        if "aliasing" in self.oracles and (change := changed_alias(self.expected, self.actual, call, followed)):
            pair, shares = change
            message = f"{_name(pair[0])} {'shares' if shares else 'no longer shares'} memory with {_name(pair[1])}"
            first, second = (f"{self._spell(key, True)}.untyped_storage().data_ptr()" for key in pair)
            yield Mismatch("aliasing", message, f"assert {first} {'!=' if shares else '=='} {second}, {message!r}")
        for key in keys if "strides" in self.oracles else ():
            wanted, found = self.expected[call].live.get(key), self.actual[call].live.get(key)
            if wanted is not None and found is not None and real_strides(wanted) != real_strides(found):
                message = f"{_name(key)} has strides {found.stride()}, but eager's has {wanted.stride()}"
                yield Mismatch(
                    "strides", message, "assert {}.stride() == {}.stride(), {!r}".format(*self._both(key), message)
                )

    def _call(self, call: int) -> Iterator[Mismatch]:
        expected, actual = self.expected[call], self.actual[call]
        if expected.error or actual.error:
            yield from self._errors(call)
        elif expected.structure != actual.structure and "structure" in self.oracles:
            message = f"the graph returns {actual.structure}, but eager returns {expected.structure}"
            yield Mismatch("structure", message, f"assert outline(actual) == outline(expected), {message!r}")
        else:
            keys = [key for key in expected.values if key[0] != "state" or key[1] in self.written]
            keys = [key for key in keys if key[0] == "gradient"] if self.gradients else keys
            yield from self._types(call, keys)
            if call not in self.unstable_calls:
                yield from self._values(call, keys)
                yield from self._layout(call, keys) if not self.gradients else ()

    def at(self, call: int) -> Iterator[Mismatch]:
        # State that one side has lost track of would make every later call differ.
        if self.written and any(earlier < call for earlier in self.unstable_calls) and not self.expected[call].error:
            self.unstable_calls.add(call)
            return
        yield from (replace(mismatch, call=call) for mismatch in self._call(call))

    def mismatches(self) -> Iterator[Mismatch]:
        for call in range(len(self.probes)):
            yield from self.at(call)
