"""What fxlab uses of fxgen, beyond the public names. It is not for users, and may change in any release."""

# ruff: noqa: F401

from fxgen.calls.probe import end_probing
from fxgen.cutting import is_large, parts_of, small_parts_of
from fxgen.grow.dice import Dice
from fxgen.grow.generation import SMALL, Focus, assemble, generate, random_program
from fxgen.grow.idioms import IDIOMS
from fxgen.grow.narrowing import narrowed
from fxgen.grow.settings import Rule, Settings
from fxgen.importing import apply_code, empty_builder, import_module, import_outline, imported_overloads, suited_to
from fxgen.importing.outline import Outline, fill_for_use, outline_of
from fxgen.importing.pattern_trees import targets_in
from fxgen.importing.search_functions import outline_of_entry
from fxgen.mutations import steering, surgery
from fxgen.mutations.edit import Edit
from fxgen.mutations.embedding import spliced
from fxgen.mutations.linking import with_telling_sizes
from fxgen.mutations.rebuilding import rebuild, region, side_by_side, without_step
from fxgen.mutations.table import sweep, sweep_of_sizes
from fxgen.mutations.variation import made_dynamic, variations, vary
from fxgen.ops import TABLE
from fxgen.ops.registered import rules_for
from fxgen.program import rendering, scopes, storage
from fxgen.program.boundaries import breaking_calls, edges, other_sizes
from fxgen.program.calls import Call, draw_call, dynamic_dims, holds, redrawn
from fxgen.program.choices import Choices, StepKind, rule_id
from fxgen.program.classes import output_expression
from fxgen.program.contents import layer, tensor
from fxgen.program.control_flow import PLAIN_OPERATORS, QUICK
from fxgen.program.dtypes import ALL
from fxgen.program.emission import graph_source
from fxgen.program.expressions import OMIT, Operation, Ref, Spelling, is_literal, mapped
from fxgen.program.ranks import on_ranks
from fxgen.program.records import REFERENCE, Leaf, Step, Type
from fxgen.program.rendering import attribute_paths, call_source, classes, imports
from fxgen.program.running import base_namespace, plain_cond
from fxgen.program.signature import tensor_inputs
from fxgen.program.sizes import concrete, is_static, symbols_named_in
from fxgen.shrink import reduce, with_small_sizes
from fxgen.strategies import make_settings, settings_of
