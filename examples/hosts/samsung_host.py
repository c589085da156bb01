"""ExecuTorch's Samsung backend."""

from pkgutil import resolve_name

import fxlab

PASSES = "executorch.backends.samsung._passes"
PREPROCESSING = [
    f"{PASSES}.annotate_qparams:AnnotateQparamsPass",
    f"{PASSES}.fold_qdq:FoldQDQPass",
    f"{PASSES}.customized_constant_prop:ConstantPropPass",
    f"{PASSES}.conv1d_to_conv2d:Conv1dToConv2d",
    f"{PASSES}.replace_scalar_ops:ReplaceOpsWithScalar",
    f"{PASSES}.insert_qdq:InsertQDQPass",
    f"{PASSES}.annotate_scalar_parameters:AnnotateScalarParametersPass",
]


class Samsung(fxlab.Host):
    name, packages = "Samsung", (PASSES,)
    is_a_device = folds_quantization = True
    metadata_keys = ("activation", "quantize_attrs")

    def irs(self, a_pass):
        return ["edge"]

    def pipeline(self):
        return list(map(resolve_name, PREPROCESSING))

    def run(self, a_pass, program):
        from executorch.exir.pass_manager import PassManager

        return PassManager([a_pass])(program.graph_module).graph_module
