"""Apart from its stated exclusions, `fold_constants` folds everything that PyTorch's folders correctly fold."""

import copy
from contextlib import suppress
from unittest import mock

import pytest
import torch
import torch.ao.quantization.fx._decomposed  # export's folder looks these operators up
from hypothesis import HealthCheck, Phase, given, settings
from torch._export.passes import constant_folding as export_folding
from torch._inductor import constant_folding as inductor_folding
from torch.fx.experimental.const_fold import split_const_subgraphs
from torch.utils._pytree import tree_leaves

import fxgen
from fxlab.passes import fold_constants

pytestmark = pytest.mark.filterwarnings("ignore")

CAPTURES = {
    "fx": lambda program: program.graph(),
    "export": lambda program: torch.export.export(program.module(), *program.example()).module(),
}
# Whether these copy or view depends on the inputs, so a copy in one run doesn't make it safe to share their operand.
MAY_VIEW = {"getitem", "reshape", "reshape_as", "flatten", "contiguous", "to", "type_as"}


def computes_on_weights(program):
    calls = (node for node in program.graph().graph.nodes if node.op.startswith("call_"))
    return any(all(n.op == "get_attr" for n in node.all_input_nodes) for node in calls)


PROGRAMS = fxgen.programs(grow_to=10).filter(computes_on_weights)


def fold_as_export(gm):
    with mock.patch.object(torch.ops.pt2e_quant, "dequantize_affine", object(), create=True):
        export_folding.constant_fold(gm)


PYTORCH_FOLDERS = (fold_as_export, inductor_folding.constant_fold, split_const_subgraphs)


def tensors(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def storages(value):
    return {tensor.untyped_storage()._cdata for tensor in tensors(value)}


def calls(gm):
    """The calls in a graph, by the names that they had before any pass."""
    return {node.meta.get("original_name") for node in gm.graph.nodes if node.op.startswith("call_")}


class Exclusions(torch.fx.Interpreter):
    """Finds the nodes that it would be wrong to fold, or that are left on purpose.

    It watches one real run, so it owes nothing to the folder's own analysis.
    """

    def __init__(self, gm):
        super().__init__(gm, garbage_collect_values=False)
        self.varying = set()  # random, dequantized or an input
        self.written = set()  # storages
        self.touched = {}  # node -> the storages that it reads or returns

    def is_opaque(self, node):
        """The folder assumes that a hook, a Python function or a loop's body writes to all that it is given."""
        if node.op == "call_module":
            return any(
                each._forward_hooks or each._forward_pre_hooks for each in self.fetch_attr(node.target).modules()
            )
        is_loop = getattr(node.target, "__name__", "") in ("while_loop", "scan", "map_impl")
        return is_loop or str(getattr(node.target, "__module__", "")).startswith("fxgen.program")

    def run_node(self, node):
        state = list(self.fetch_attr(node.target).state_dict().values()) if node.op == "call_module" else []
        read = tensors([self.fetch_args_kwargs_from_env(node), state])
        before, generator = [(t._version, t.clone()) for t in read], torch.get_rng_state()
        result = super().run_node(node)
        for tensor, (version, value) in zip(read, before):
            # Batch norm writes its statistics without raising their version.
            if tensor._version != version or not ((tensor == value) | (value != value)).all():
                self.written |= storages(tensor)
        self.touched[node] = storages([read, result])
        if self.is_opaque(node):
            self.written |= storages(read)
        widens = read and read[0].dtype is torch.int8 and getattr(result, "dtype", None) is torch.bfloat16
        draws = not torch.equal(generator, torch.get_rng_state())
        draws |= any(t.numel() == 0 for t in tensors(result))  # a run can't show whether an empty tensor is random
        if (
            node.op == "placeholder"
            or widens
            or draws
            or torch.is_autocast_enabled("cpu")
            or "dequantize" in str(node.target)
        ):
            self.varying.add(node)
        return result

    def spread(self):
        for node in self.graph.nodes:
            if self.touched[node] & self.written or self.varying.intersection(node.all_input_nodes):
                self.varying.add(node)

    def names(self, inputs):
        returned = storages(self.run(*inputs, enable_io_processing=False))
        self.spread()
        for node in reversed(self.graph.nodes):
            name = getattr(node.target, "__name__", str(node.target)).partition(".")[0]
            for shared in (returned, self.written):
                if name in MAY_VIEW and node in self.varying and storages(self.env[node]) & shared:
                    shared |= storages(self.env[node.all_input_nodes[0]])
        self.spread()
        return {n.name for n in self.graph.nodes if n in self.varying or storages(self.env[n]) & returned}


@torch.no_grad()
def check_complete(folder, program, ir):
    """Returns whether PyTorch folded anything that the folder had to fold too."""
    try:
        gm = CAPTURES[ir](program)
    except Exception:
        return False  # capture is judged by other properties
    for node in gm.graph.nodes:
        node.meta["original_name"] = node.name
    required = set()
    for pytorch_folder in PYTORCH_FOLDERS:
        with suppress(Exception):  # a folder that raises sets no standard
            theirs = copy.deepcopy(gm)
            required |= calls(gm) - calls(pytorch_folder(theirs) or theirs)
    args, kwargs = example = program.example()
    inputs = [*args, *kwargs.values()] if ir == "fx" else tree_leaves(example)
    required -= Exclusions(copy.deepcopy(gm)).names(inputs)
    folder(gm)
    missed = required & calls(gm)
    assert not missed, f"PyTorch folds {sorted(missed)}, which remain in\n{gm.code}"
    return bool(required)


@pytest.mark.parametrize("ir", CAPTURES)
def test_folds_all_that_pytorch_folds(ir):
    compared = []

    @settings(suppress_health_check=[HealthCheck.too_slow], deadline=None)
    @given(PROGRAMS)
    def check(program):
        compared.append(check_complete(fold_constants, program, ir))

    check()
    print(f"PyTorch folded something in {sum(compared)} of {len(compared)} programs")
    assert any(compared)


def test_the_property_fails_for_a_folder_that_stops_after_one_step():
    def shallow(gm):
        fold_constants(gm, constraint_fn=lambda node: all(n.op == "get_attr" for n in node.all_input_nodes))

    @settings(phases=[Phase.generate], database=None, derandomize=True, deadline=None)
    @given(PROGRAMS)
    def check(program):
        check_complete(shallow, program, "fx")

    with pytest.raises(AssertionError, match="PyTorch folds"):
        check()
