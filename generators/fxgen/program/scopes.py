"""A step's scope says where its line stands. It is a dotted path, of which each part is one of these.

`name` is a submodule, `name[0]` one in a ModuleList, and `name[key]` one in a ModuleDict. The others are named below.
"""

SEQUENTIAL = "<sequential>"  # an nn.Sequential, if its steps are a chain of layers
CHECKPOINT = "<checkpoint>"  # a submodule that is called through a checkpoint
NO_GRAD = "<no_grad>"
AUTOCAST = "<autocast>"  # to bfloat16
REGIONS = (NO_GRAD, AUTOCAST, CHECKPOINT)

# What autocast does is known for these operators, and is the same on the CPU and on CUDA.
LOWERED = frozenset(
    """linear Linear matmul mm bmm addmm baddbmm conv1d conv2d Conv1d Conv2d Conv3d
    scaled_dot_product_attention wrap_with_autocast""".split()  # noqa: SIM905
)
UNCAST = frozenset(
    """add sub mul neg abs relu gelu silu sigmoid tanh ReLU GELU SiLU Sigmoid Tanh Identity to clone contiguous detach
    view reshape flatten squeeze unsqueeze t transpose permute slice select expand zeros ones full""".split()  # noqa: SIM905
)


def inside(scope: str, part: str) -> str:
    return f"{scope}.{part}".lstrip(".")
