"""The errors that modeldbg raises on purpose. Each message names the file, node or tensor, and the fix."""


class ModeldbgError(Exception):
    """Base of every error that is shown to the user without a traceback."""


class InputError(ModeldbgError):
    """A file, array or argument that cannot be used."""


class RuntimeFailure(ModeldbgError):
    """An outside runtime is missing, refused the model, crashed or hung."""


class Unsupported(ModeldbgError):
    """An op, or one of its options, that our interpreter does not implement."""
