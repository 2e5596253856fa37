"""The one error type."""


class InputError(Exception):
    """A fault that the user can mend. The message names the file, the place and the remedy."""


class Transient(InputError):
    """A fault outside the input, such as a bucket that does not answer, so the same command may work next time."""
