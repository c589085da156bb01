"""The oracle of the shape tests: a plain interpreter's run on real tensors."""

import pytest
import torch
from torch import fx
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.shape_prop import TensorMetadata

from fxlab.passes import propagate_shapes


def outline(value, size=int):
    """What must agree. Strides that address nothing are left out."""
    if isinstance(value, (torch.Tensor, TensorMetadata)):
        shape = [size(each) for each in value.shape]
        strides = value.stride() if isinstance(value, torch.Tensor) else value.stride
        strides = [None if 0 in shape or length == 1 else size(stride) for length, stride in zip(shape, strides)]
        return {"shape": shape, "stride": strides, "dtype": value.dtype, "requires_grad": value.requires_grad}
    if isinstance(value, (tuple, list, dict)):
        parts = [outline(item, size) for item in (value.values() if isinstance(value, dict) else value)]
        return parts if any(part is not None for part in parts) else None
    return None


def example_value(size):
    return size if isinstance(size, int) else int(size.node.hint)


class Observer(fx.Interpreter):
    def __init__(self, gm):
        super().__init__(gm)
        self.seen = {}

    def run_node(self, node):
        result = super().run_node(node)
        self.seen[node.name] = outline(result), type(result)
        return result


def real_run(gm, args):
    """Each node's outline and type."""
    observer = Observer(gm)
    observer.run(*args)
    return observer.seen


def assert_recorded_as_real(gm, args, size=example_value):
    seen = real_run(gm, args)
    for node in gm.graph.nodes:
        expected, kind = seen[node.name]
        where = f"{node.name} {node.meta.get('stack_trace', '')}"
        assert outline(node.meta.get("tensor_meta"), size) == expected, where
        if issubclass(kind, (torch.Tensor, int, float)):
            assert node.meta["type"] is kind, where


def capture(ir, module, args):
    """A graph of `module`, and the arguments that it takes."""
    if ir == "fx":
        return fx.symbolic_trace(module), args
    if ir == "aten":
        return make_fx(module)(*args), args
    if ir == "dynamo":
        captured = []
        torch._dynamo.reset()
        with torch._dynamo.config.patch(capture_scalar_outputs=True, capture_dynamic_output_shape_ops=True):
            torch.compile(module, backend=lambda gm, inputs: captured.append((gm, inputs)) or gm, fullgraph=True)(*args)
        return captured[0]
    program = torch.export.export(module, args)
    return (program.run_decompositions() if ir == "core" else program).module(), args


class HiddenState(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(x).last_hidden_state


def small_model(name):
    hf = pytest.importorskip("transformers")
    tokens = torch.arange(12).view(2, 6)
    sizes = {"vocab_size": 16, "hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
    if name == "gpt2":
        model = hf.GPT2Model(hf.GPT2Config(**sizes, use_cache=False, bos_token_id=0, eos_token_id=0))
    elif name == "bert":
        model = hf.BertModel(hf.BertConfig(**sizes, intermediate_size=16))
    else:
        model = hf.ResNetModel(hf.ResNetConfig(embedding_size=4, hidden_sizes=[8, 8], depths=[1, 1]))
    return HiddenState(model).eval(), (torch.randn(2, 3, 16, 16) if name == "resnet" else tokens,)


def test_the_oracle_sees_a_stale_stride():
    gm, args = fx.symbolic_trace(lambda x: x.t()), (torch.ones(2, 3),)
    propagate_shapes(gm, args)
    assert_recorded_as_real(gm, args)
    (node,) = gm.graph.find_nodes(op="call_method")
    node.meta["tensor_meta"] = node.meta["tensor_meta"]._replace(stride=(2, 1))
    with pytest.raises(AssertionError):
        assert_recorded_as_real(gm, args)
