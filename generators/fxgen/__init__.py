"""Hypothesis strategies for random PyTorch modules and FX graphs with symbolic shapes."""

from fxgen.drawn import restore
from fxgen.ops.custom import Op
from fxgen.program.program import Program
from fxgen.program.records import Inputs
from fxgen.strategies import graphs, inputs, modules, operators, programs

__all__ = ["Inputs", "Op", "Program", "graphs", "inputs", "modules", "operators", "programs", "restore"]
