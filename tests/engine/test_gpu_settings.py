"""The settings that a check on a GPU runs under, and that its reproducer repeats."""

import random
import runpy
from dataclasses import replace
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.fx.experimental.proxy_tensor import make_fx

from fxgen.grow.generation import random_program
from fxlab.findings.reproducer import reproducer
from fxlab.judge import devices
from fxlab.oracles.comparison import Comparison
from fxlab.oracles.interpreting import seed_generators
from fxlab.oracles.observation import Probe, Runnable
from fxlab.oracles.table import select
from fxlab.search.options import CheckOptions
from fxlab.search.plan import make_plan
from tests.engine import mock_gpu
from tests.engine.mock_gpu import DEVICE
from tests.engine.support import only

pytestmark = pytest.mark.filterwarnings("ignore:Warning only once")

backends = torch.backends
NEWER = (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn, backends.mkldnn.matmul)
USERS_SETTINGS = [
    "pass",
    "torch.set_float32_matmul_precision('high')",
    "torch.set_float32_matmul_precision('medium')",
    "backends.cuda.matmul.allow_tf32 = True",
    "backends.cudnn.allow_tf32 = False",
    "backends.cuda.matmul.fp32_precision = 'tf32'",
    "backends.cudnn.conv.fp32_precision = 'ieee'",
    "backends.cudnn.fp32_precision = 'tf32'",
    "backends.fp32_precision = 'tf32'",
    "backends.fp32_precision = 'ieee'",
]


def precisions():
    """By the newer switches, and then by the older ones."""
    found = [owner.fp32_precision for owner in NEWER]
    for read in (torch.get_float32_matmul_precision, torch._C._get_cublas_allow_tf32, torch._C._get_cudnn_allow_tf32):
        try:
            found.append(read())
        except RuntimeError:
            found.append("raises")
    return found


@pytest.fixture
def _default_precision_afterwards():
    yield
    torch.set_float32_matmul_precision("highest")
    for owner in (backends, backends.cudnn, *NEWER):
        owner.fp32_precision = "none"
    backends.cudnn.allow_tf32 = True


@pytest.mark.usefixtures("_default_precision_afterwards")
@pytest.mark.parametrize("setting", USERS_SETTINGS)
def test_tf32_is_off_only_while_comparing_however_it_was_set(setting):
    exec(setting)
    before = precisions()
    with devices.comparable(DEVICE):
        assert precisions() == ["ieee"] * 4 + ["highest", False, False]
    assert precisions() == before


@pytest.mark.usefixtures("_default_precision_afterwards")
def test_an_operator_still_follows_a_wider_setting_afterwards():
    backends.fp32_precision = "tf32"
    with devices.comparable(DEVICE):
        pass
    backends.fp32_precision = "ieee"
    assert backends.cuda.matmul.fp32_precision == "ieee"


@pytest.mark.parametrize("setting", [True, (False, False)])
def test_half_precision_sums_are_in_float32_only_while_comparing(setting, request):
    def flags():
        reductions = [f"allow_{dtype}_reduced_precision_reduction" for dtype in ("fp16", "bf16")]
        allowed = [getattr(matmul, name) for name in (*reductions, "allow_fp16_accumulation")]
        split_k = [getattr(matmul, f"{name}_split_k") for name in reductions]
        return [*allowed, backends.cuda.fp16_bf16_reduction_math_sdp_allowed()], split_k

    matmul = backends.cuda.matmul
    for name, value in {"allow_bf16_reduced_precision_reduction": setting, "allow_fp16_accumulation": True}.items():
        request.addfinalizer(partial(setattr, matmul, name, getattr(matmul, name)))
        setattr(matmul, name, value)
    backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    request.addfinalizer(partial(backends.cuda.allow_fp16_bf16_reduction_math_sdp, False))
    before = flags()
    with devices.comparable(DEVICE):
        assert flags() == ([False] * 4, before[1])
    assert flags() == before


def test_cudnn_is_steady_and_torchscript_fuses_nothing_only_while_comparing(monkeypatch):
    def flags():
        return backends.cudnn.benchmark, backends.cudnn.deterministic, torch._C._jit_can_fuse_on_gpu()

    monkeypatch.setattr(backends.cudnn, "benchmark", True)
    if not backends.cuda.is_built():  # it has no fuser to turn on
        fuses = [True]
        monkeypatch.setattr(torch._C, "_jit_can_fuse_on_gpu", lambda: fuses[-1])
        monkeypatch.setattr(torch._C, "_jit_override_can_fuse_on_gpu", fuses.append)
    with devices.comparable(DEVICE):
        assert flags() == (False, True, False)
    assert flags() == (True, False, True)


@pytest.mark.parametrize("bitwise", [False, True])
def test_only_the_bitwise_oracle_hides_interpolate_from_a_pass(bitwise):
    """`interpolate` treats the meta device as it does a GPU, and `pad` goes by the same switch."""
    with devices.comparable(DEVICE, bitwise):
        enlarge = partial(F.interpolate, scale_factor=2.0, mode="bilinear")
        gm = make_fx(lambda x: enlarge(x), pre_dispatch=True)(torch.empty(1, 1, 2, 2, device="meta"))
        assert torch.are_deterministic_algorithms_enabled() == bitwise
    assert ("upsample_bilinear2d" in gm.code) != bitwise
    assert not torch.are_deterministic_algorithms_enabled()


def dropout_mismatches(graph, inputs, device):
    """The bitwise oracle, unlike the others, doesn't excuse a draw that other strides have changed."""
    oracles = select(also="bitwise")
    eager = Runnable(lambda x: torch.native_dropout(x.clone(), 0.5, True)[0], {})
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("native_dropout", mock_gpu.dropout_kernel, "CPU", allow_override=True)
        with devices.comparable(device):
            return list(Comparison(eager, Runnable(graph, {}), [Probe(lambda: ([inputs()], {}), 1)], oracles).at(0))


@pytest.mark.parametrize("inputs", [lambda: torch.ones(65)[1:], lambda: torch.ones(128)[::2]], ids=["offset", "gaps"])
def test_dropout_draws_the_same_without_a_clone_and_is_still_judged(inputs):
    def without_clone(x, p=0.5):
        return torch.native_dropout(x, p, True)[0]

    assert dropout_mismatches(without_clone, inputs, "cpu"), "the mock should give a false alarm by itself"
    assert not dropout_mismatches(without_clone, inputs, DEVICE)
    wrong = (partial(without_clone, p=0.25), lambda x: x * 2, lambda x: [without_clone(x), without_clone(x)][1])
    assert all(dropout_mismatches(graph, inputs, DEVICE) for graph in wrong)


def case_on_the_gpu(subject, ir="fx"):
    plan = make_plan(subject, CheckOptions(ir, programs=only("neg", max_ops=1)))
    case = plan.case(random_program(plan.settings, random.Random(0)), plan.irs[0])
    return plan.subject, replace(case, device=DEVICE)


@pytest.mark.parametrize("device", ["cpu", DEVICE])
def test_every_gpus_generator_is_seeded_and_put_back(device):
    seeds = []
    with mock_gpu.installed():
        generators = [generator.manual_seed(70 + n) for n, generator in enumerate(mock_gpu.gpu.generators)]
        subject, case = case_on_the_gpu(lambda gm: seeds.extend(each.initial_seed() for each in generators))
        assert not subject.judge(replace(case, device=device)).failed
    assert (seeds, [generator.initial_seed() for generator in generators]) == ([0, 0], [70, 71])


def test_a_gpu_that_starts_during_a_check_gets_the_users_seed():
    with mock_gpu.installed(), torch.random.fork_rng([]):
        mock_gpu.gpu.started = False
        torch.default_generator.manual_seed(123)
        with devices.comparable("cpu"):
            mock_gpu.gpu.started = True
            seed_generators(1)
    assert [generator.initial_seed() for generator in mock_gpu.gpu.generators] == [123, 123]


def minds_the_settings(gm):
    if not torch.backends.cudnn.allow_tf32 and torch.backends.cudnn.deterministic:
        raise LookupError("only under the check's settings")


def test_a_reproducer_makes_the_checks_settings_and_puts_them_back(tmp_path):
    subject, case = case_on_the_gpu(minds_the_settings)
    script, caveat, *_ = reproducer(subject, case, subject.judge(case))
    assert not caveat and "def gpu_settings(" in script and "from fxlab" not in script
    (path := tmp_path / "script.py").write_text(script)
    with pytest.raises(LookupError):
        runpy.run_path(str(path))["test_reproducer"]()
    assert backends.cudnn.allow_tf32


def test_programs_for_a_gpu_have_no_integer_matrix_products(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)

    def dtypes(device):
        programs = only("mm", max_ops=1, dtypes=[torch.int64, torch.float32])
        settings = make_plan(minds_the_settings, CheckOptions("fx", device, programs=programs)).settings
        drawn = [random_program(settings, random.Random(seed)) for seed in range(30)]
        results = [program.module()(*program.example().args, **program.example().kwargs) for program in drawn]
        return {x.dtype for x in torch.utils._pytree.tree_leaves(results)}

    assert torch.int64 in dtypes("cpu") and torch.int64 not in dtypes("cuda:0")
