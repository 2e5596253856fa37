"""The one error type."""


class InputError(Exception):
    """A fault that the user can mend. The message names the file, the place and the remedy."""
