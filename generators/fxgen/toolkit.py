"""What fxlab uses of fxgen, beyond the public names. It is not for users, and may change in any release."""

# ruff: noqa: F401

from fxgen.edit import steering
from fxgen.edit.importing import (
    apply_code,
    empty_builder,
    import_module,
    import_outline,
    imported_overloads,
    outline_of,
    suited_to,
)
from fxgen.edit.importing.arguments import parameters_for
from fxgen.edit.importing.calls import ANY_CALL, with_names
from fxgen.edit.importing.guessing import Setback, fitted
from fxgen.edit.importing.outline import Outline, Wildcard, fill_for_use
from fxgen.edit.importing.spelling import name_of_target, overload_of, reference
from fxgen.edit.importing.splicing import spliced
from fxgen.edit.importing.wildcards import TENSORS
from fxgen.edit.linking import with_telling_sizes
from fxgen.edit.rebuilding import side_by_side, without_step
from fxgen.edit.reduction import reduce
from fxgen.edit.resizing import sweep_of_sizes
from fxgen.edit.steering import Maker, Place
from fxgen.edit.sweeping import Edit, sweep
from fxgen.edit.variation import made_dynamic, variations, vary
from fxgen.grow.builder import Misfit
from fxgen.grow.dice import Dice
from fxgen.grow.generation import SMALL, Focus, assemble, generate, random_program
from fxgen.grow.idioms import IDIOMS
from fxgen.grow.narrowing import narrowed
from fxgen.grow.settings import Rule, Settings
from fxgen.ops import TABLE
from fxgen.ops.isolation import isolated
from fxgen.ops.registered import rules_for
from fxgen.program import rendering, storage
from fxgen.program.boundaries import breaking_calls, edges, other_sizes
from fxgen.program.calls import Call, draw_call, dynamic_dims, holds
from fxgen.program.choices import Choices, StepKind, rule_id
from fxgen.program.contents import layer, tensor
from fxgen.program.dtypes import ALL
from fxgen.program.emission import graph_source
from fxgen.program.expressions import OMIT, Operation, Ref, Spelling, is_literal, mapped
from fxgen.program.records import REFERENCE, Leaf, Step, Type
from fxgen.program.rendering import attribute_paths, call_source, classes, imports
from fxgen.program.running import base_namespace, plain_cond
from fxgen.program.sizes import concrete, is_static, symbols_named_in
from fxgen.strategies import make_settings, settings_of
