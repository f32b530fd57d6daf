"""The exceptions that Inferry raises."""


class Error(Exception):
    """The base of all the others."""


class InputError(Error, ValueError):
    """The model cannot run on these inputs, or with these settings."""


class ModelError(Error):
    """The model breaks the rules of its format."""


class UnsupportedError(Error):
    """The model or the call is valid, but needs something that Inferry does not have."""


class LimitError(Error):
    """The memory, or another limit, does not suffice."""


class FileError(Error, OSError):
    """A file could not be read or downloaded."""


class InternalError(Error):
    """A bug in Inferry. The interpreter is unharmed."""


class TruncationWarning(UserWarning):
    """Some texts were longer than the model's limit, and were cut."""
