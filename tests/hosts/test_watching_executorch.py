"""`--fxlab-watch` on tests that ExecuTorch ships."""

import re
import subprocess
import sys

import pytest

pytest.importorskip("executorch")
pytest.importorskip("parameterized")

from fxgen.importing import import_outline, outline_of
from fxgen.strategies import make_settings
from fxlab import extras
from fxlab.hosts.executorch.edge import EDGE
from fxlab.search import seeds

CADENCE = "executorch.backends.cadence.aot"
pytestmark = pytest.mark.filterwarnings("ignore")


def test_a_pass_is_judged_on_the_graphs_of_its_shipped_tests_and_they_are_kept(tmp_path):
    (tmp_path / "preamble.py").write_text("\n".join(extras.import_preamble(CADENCE)))
    command = [
        sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-p", "preamble",
        "--pyargs", f"{CADENCE}.tests.test_fusion_ops_passes", "-k", "view_mm_view_add",
        "--fxlab-watch", f"{CADENCE}.fuse_ops:FuseMMWithAdd", "--fxlab-budget", "0.001",
    ]  # fmt: skip
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert re.search(r"3 passed|1 failed, 2 passed", output)
    assert "FuseMMWithAdd: 2 calls, 2 graphs kept, 0 not imported" in output, output
    assert "on edge, FuseMMWithAdd: " in output and "fired on 0" not in output, output
    assert len(list(seeds.folder_of(f"{CADENCE}.fuse_ops:FuseMMWithAdd").iterdir())) == 2


@pytest.mark.parametrize("ir", [EDGE, EDGE.sketch], ids=["capture", "sketch"])
def test_a_graph_built_by_hand_captures_back_to_its_operators(ir):
    import torch
    from executorch.backends.test.graph_builder import GraphBuilder
    from executorch.exir.dialects._ops import ops
    from executorch.exir.passes import quant_fusion_pass  # noqa: F401 (it registers the quantized operators)

    builder = GraphBuilder()
    value = builder.placeholder("x", torch.ones(2, 3, 4))
    calls = {
        ops.edge.aten.transpose_copy.int: (0, 1),
        ops.edge.aten.permute_copy.default: ([2, 0, 1],),
        ops.edge.quantized_decomposed.quantize_per_tensor.default: (0.5, 0, -128, 127, torch.int8),
    }
    for target, arguments in calls.items():
        value = builder.call_operator(target, (value, *arguments))
    builder.output([value])
    program = import_outline(outline_of(builder.get_graph_module()), make_settings())
    graph = ir.capture(program, "cpu", lifted=True).graph.graph
    assert [node.target for node in graph.nodes if node.op == "call_function"] == list(calls)
