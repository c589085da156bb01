"""ExecuTorch's NXP backend, without the passes that need NXP's SDK."""

from pkgutil import resolve_name

from torch.fx.passes.infra.pass_manager import PassManager

import fxlab

ATEN, EDGE = "executorch.backends.nxp.aten_passes", "executorch.backends.nxp.edge_passes"
BEFORE_QUANTIZATION = [
    "decompose_split_to_slices_pass:DecomposeSplitToSlicesPass",
    "split_group_convolution:SplitGroupConvolution",
    "split_gru_based_on_num_layers:SplitGRUBasedOnNumLayers",
    "remove_nodes_with_known_outputs:RemoveNodesWithKnownOutputs",
    "fuse_linear_and_add_pass:FuseLinearAndAddPass",
    "convert_div_to_mul:ConvertDivToMulPass",
    "fuse_batch_norm_with_conv_pass:FuseBatchNormWithConvPass",
]


class Nxp(fxlab.Host):
    name, packages = "NXP", (ATEN, EDGE)
    is_a_device, goes_on = True, False

    def irs(self, a_pass):
        return ["edge" if a_pass.__module__.startswith(EDGE) else "export"]

    def pipeline(self):
        return [resolve_name(f"{ATEN}.{name}") for name in BEFORE_QUANTIZATION] if self.ir == "export" else []

    def run(self, a_pass, program):
        gm = PassManager([a_pass])(program.graph_module if self.ir == "edge" else program).graph_module
        gm.graph.eliminate_dead_code()
        return gm
