"""The error and the warning that users meet."""


class InputError(ValueError):
    """Something the user gave is wrong. The message names the cause and the fix."""


class DoubtWarning(UserWarning):
    """A result that the data do not settle."""


class ReadingWarning(UserWarning):
    """Says how a DataFrame was read, where the user had not said."""
