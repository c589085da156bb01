"""A few layers and then their backward graph, in the operators that AOTAutograd records."""

from collections.abc import Callable

from fxgen.grow.blocks import Writer
from fxgen.grow.builder import Misfit, Value
from fxgen.program import dtypes as dt
from fxgen.program.expressions import OMIT

# A layer gives its result, and what turns that result's gradient into its operand's. Weights' gradients are outputs.
_Applied = tuple[Value, Callable[[Value], Value]]
_ACTIVATIONS = ("relu", "sigmoid", "tanh", "gelu", "silu")


def _linear(w: Writer, x: Value) -> _Applied:
    weight = w.weight((w.rng.choice([2, 3, 4]), x.shape[-1]))

    def backward(gradient: Value) -> Value:
        w("t", w("mm", w("t", x), gradient))
        w("sum", gradient, extent="list", dim=0, pair=False, keepdim=OMIT)
        return w("mm", gradient, weight)

    return w("linear", x, weight, bias=True), backward


def _activation(w: Writer, x: Value) -> _Applied:
    y = w(name := w.chooser.among(_ACTIVATIONS), x, approximate=OMIT)
    if name == "relu":
        return y, lambda gradient: w("threshold_backward", gradient, y, options=(0,))
    return y, lambda gradient: w(f"{name}_backward", gradient, y if name in ("sigmoid", "tanh") else x)


def _softmax(w: Writer, x: Value) -> _Applied:
    y = w(name := w.chooser.among(["softmax", "log_softmax"]), x, dim=-1)
    return y, lambda gradient: w(f"{name}_backward_data", gradient, y, dim=-1)


def _layer_norm(w: Writer, x: Value) -> _Applied:
    weights = w.weight(x.shape[-1:]), w.weight(x.shape[-1:])
    y = w("layer_norm", x, *weights, count=1, affine="both", eps=OMIT)
    return y, lambda gradient: w("native_layer_norm_backward", gradient, x, *weights)


def _gate(w: Writer, x: Value) -> _Applied:
    gain = w.weight(x.shape[-1:])

    def backward(gradient: Value) -> Value:
        w("sum", w("mul", gradient, x), extent="list", dim=0, pair=False, keepdim=OMIT)
        return w("mul", gradient, gain)

    return w("mul", x, gain), backward


def _residual(w: Writer, x: Value) -> _Applied:
    y, backward = _activation(w, x)
    return w("add", x, y), lambda gradient: w("add", gradient, backward(gradient))


_LAYERS = (_linear, _linear, _activation, _activation, _softmax, _layer_norm, _gate, _residual)


def backward(w: Writer) -> None:
    """The last step gives the gradient of the first input. That of the result is an input too."""
    w.dtype = w.dtype if w.dtype in dt.WIDE else w.builder.settings.dtypes[0]
    x, steps = w.input(w.batch(), w.rng.choice([2, 3, 4])), []
    for layer in w.rng.sample(_LAYERS, w.rng.choice([1, 2, 2, 3])):
        if x.rank != 2 or x.data_sized:
            raise Misfit
        x, step = layer(w, x)
        steps.append(step)
    gradient = w.input(*x.shape)
    for step in reversed(steps):
        gradient = step(gradient)
