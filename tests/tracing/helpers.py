import io
import warnings

import torch

from fxlab.tracing import TraceWarning, trace


def reloaded(module):
    file = io.BytesIO()
    torch.save(module, file)
    file.seek(0)
    return torch.load(file, weights_only=False)


def trace_and_warnings(*arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        traced = trace(*arguments, **options)
    return traced, [str(warning.message) for warning in caught if warning.category is TraceWarning]


def quiet_trace(*arguments, **options):
    return trace_and_warnings(*arguments, **options)[0]
