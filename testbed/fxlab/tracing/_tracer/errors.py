"""What tracing and traced graphs raise."""


class TraceWarning(UserWarning):
    """The graph holds a value from the example run that other inputs could change."""


class TraceError(RuntimeError):
    """The program can't be recorded."""


class GuardError(RuntimeError):
    """A traced graph was called with inputs for which the recorded run doesn't hold."""
