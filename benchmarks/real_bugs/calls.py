"""The ATen calls that a module makes in eager, which is what a bug's trigger is written against.

A trigger so holds for every spelling of a program, and knows nothing of the generator's records. A composite operator
is listed, and so is each operator that it is made of: `x @ y` gives both `matmul` and `mm`.
"""

from dataclasses import dataclass, field

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


@dataclass(eq=False)
class Call:
    name: str  # without the overload, or the ending of an in-place or copying variant
    args: dict  # by their names in the schema, with the defaults filled in
    makers: dict  # for each argument, the calls that gave it
    paths: dict  # for each argument that is a parameter or a buffer, its name in the module
    writes: bool
    outermost: bool  # the module called it, and no composite operator did
    result: object = None
    users: list = field(default_factory=list)

    def __getitem__(self, argument):
        return self.args[argument]

    def made_by(self, argument, *names):
        """The call of one of these operators that gave the argument, if one did."""
        return next((call for call in self.makers[argument] if call.name in names), None)

    def takes(self, tensor):
        return any(tensor is each for each in _tensors(self.args))


class Calls(list):
    returned = frozenset()  # the ids of the tensors that the module gave

    def named(self, *names):
        return [call for call in self if call.name in names]

    def pairs(self, first, second, *arguments):
        """Each call of `first`, with a call of `second` that takes its result as one of the arguments."""
        found = ((call.made_by(argument, first), call) for call in self.named(second) for argument in arguments)
        return [(maker, call) for maker, call in found if maker]

    def has(self, operators):
        """Whether each of the operators was called. An entry such as "add|sub" asks for either."""
        return all(self.named(*entry.split("|")) for entry in operators)


def _tensors(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


class _Recorder(TorchDispatchMode):
    def __init__(self, net):
        super().__init__()
        self.calls, self.makers, self.depth = Calls(), {}, 0
        self.paths = {id(tensor): path for path, tensor in (*net.named_parameters(), *net.named_buffers())}

    def _begin(self, func, args, kwargs):
        schema = func._schema.arguments
        bound = {each.name: each.default_value for each in schema} | dict(zip((each.name for each in schema), args))
        bound |= kwargs
        makers = {
            name: [call for tensor in _tensors(value) for call in self.makers.get(id(tensor), ())]
            for name, value in bound.items()
        }
        paths = {name: self.paths[id(value)] for name, value in bound.items() if id(value) in self.paths}
        name = func.overloadpacket.__name__.removesuffix("_")
        name = name if name == "_to_copy" else name.removesuffix("_copy")
        call = Call(name, bound, makers, paths, func._schema.is_mutable, not self.depth)
        if call.outermost:
            for maker in {maker for some in makers.values() for maker in some}:
                maker.users.append(call)
        return call

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        call = self._begin(func, args, kwargs)
        self.depth += 1
        try:
            with self:
                result = func.decompose(*args, **kwargs)
        finally:
            self.depth -= 1
        is_composite = result is not NotImplemented
        call.result = result if is_composite else func(*args, **kwargs)
        self.calls.append(call)  # which keeps its tensors alive, so that no id is used twice
        for tensor in _tensors(call.result):
            earlier = self.makers.get(id(tensor), []) if is_composite or not call.writes else []
            if call.name == "detach":  # torch slips one in after a constructor
                earlier = call.makers["self"]
            self.makers[id(tensor)] = [*earlier, call]
        return call.result


def calls_of(net, args, kwargs=None):
    """Runs the module once, and leaves the random state as it was."""
    # Without autograd in the way, composite operators arrive whole.
    with torch.random.fork_rng(devices=[]), torch.inference_mode(), _Recorder(net) as recorder:
        result = net(*args, **kwargs or {})
    recorder.calls.returned = frozenset(map(id, _tensors(result)))
    return recorder.calls
