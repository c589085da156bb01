"""Runs a program once under a torch function mode, and writes what it did into an FX graph.

Recording
    api             `trace`, and the helpers that a traced program may call
    recorder        the graph being written, and which node each value came from
    calls           one torch call -> one node
    targets         names for the functions that nodes call
    stand_ins       numbers and tuples that notice how Python uses them
    source          the line being run, and what its bytecode does next
    attributes      modules, their tensors and other constants
    objects         results that are rebuilt on each call
    outplace        `force_outplace`

What no torch function shows
    hooks           module calls, `torch._check`, grad modes, seeding
    branches        `torch.cond`
    functions       custom `autograd.Function`s
    backward_hooks  a module's hooks on the backward pass
    native          operators that C++ code calls
    scripts         calls into TorchScript
    exposed         writes that no operator made
    probes          `is`, `type()` and reads of torch's settings
    bytecode        editing a function's code, for those
    threads         work that the program hands to another thread

Arguments and state
    inputs          the signature -> placeholders
    arguments       the containers and objects among the arguments
    ordered         a dict that notices whether its order is read
    holders         one way to read and write lists, dicts, objects and variables
    snapshot        what the program can reach before the run
    reach           the functions that it can call
    usage           whether its bytecode reads a name
    state           what the run changed there -> nodes
    frozen          what it only read there -> checks

Finished graphs
    runtime         the functions that they call
    guards          those of them that check something
    assumptions     the check, around the graph, of the original's Python values
    writes          those of them that read and write state
    choosing        the one that runs a `torch.cond`
    scripted        a TorchScript function that they call
    saving          their class and their stored form
"""
