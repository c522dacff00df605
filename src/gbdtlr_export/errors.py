"""The errors that the package raises on purpose."""


class GbdtlrError(Exception):
    """The base of every error raised on purpose."""


class InputError(GbdtlrError, ValueError):
    """Data or an argument cannot be used; the message says why and what to do."""


class ModelError(InputError):
    """A model, or the file that holds it, is malformed or past a limit."""


class UnsupportedError(InputError):
    """A well-formed source cannot be reproduced exactly."""


class ParityError(GbdtlrError):
    """A converted model disagrees with its source."""
