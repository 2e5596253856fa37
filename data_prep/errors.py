"""The one error type."""


class InputError(Exception):
    """A fault that the user can mend. The message names the file, the place and the remedy."""


def missing_extra(what: str, extra: str) -> InputError:
    # With corefqa installed, from wherever, pip takes the name for that copy and adds what the extra needs.
    return InputError(f"{what} needs the `{extra}` extra. Run: python -m pip install 'corefqa[{extra}]'")


class Transient(InputError):
    """A fault outside the input, such as a bucket that does not answer, so the same command may work next time."""
