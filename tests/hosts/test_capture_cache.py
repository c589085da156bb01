"""The cache of captures only saves time."""

import gzip
import json
from unittest import mock

import pytest
import torch

from fxlab.irs.table import as_ir
from fxlab.search.fixed_programs import real_models


def described(captured):
    nodes = captured.graph.graph.nodes
    return str(captured.graph.graph), captured.graph.graph_signature, [sorted(node.meta) for node in nodes]


def with_a_foreign_call(data):
    record = json.loads(gzip.decompress(data))
    next(node for node in record["nodes"] if node[0] == "call_function")[1] = ["operator", "load_library"]
    return gzip.compress(json.dumps(record).encode())


@pytest.mark.parametrize("ir", ["edge", "tico"])
def test_a_cache_that_is_damaged_foreign_or_unwritable_gives_the_same_capture(ir, tmp_path, monkeypatch):
    def capture():
        return described(as_ir(ir).capture(real_models()["convolution and batch norm"], "cpu", lifted=True))

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    first = capture()
    (file,) = tmp_path.rglob("*.gz")
    for spoil in (lambda data: data[:50] + b"x" + data[51:], with_a_foreign_call):
        file.write_bytes(spoil(file.read_bytes()))
        assert capture() == first
    with mock.patch.object(torch.export, "export", side_effect=AssertionError("captured again")):
        assert capture() == first
    monkeypatch.setenv("XDG_CACHE_HOME", str(file))
    assert capture() == first
