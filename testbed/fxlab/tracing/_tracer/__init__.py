"""Runs a program once under a torch function mode, and writes what it did into an FX graph.

api         `trace`, and the helpers that a traced program may call
inputs      example arguments -> placeholders
calls       one torch call -> one node
hooks       what no torch mode sees: module calls, `torch._check`, grad modes, seeding
branches    `torch.cond`
functions   custom `autograd.Function`s
recorder    the graph being written, and which node each value came from
stand_ins   numbers and tuples that notice how Python uses them
attributes  modules, their tensors and other constants
objects     results that are rebuilt on each call
source      the line being run, and what its bytecode does next
outplace    `force_outplace`
runtime     the functions that finished graphs call
"""
