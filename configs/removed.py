"""The upgrade step for what can no longer be trained."""

from data_prep.errors import InputError

_STILL_ANSWERS = "Stored runs and exports of that kind still answer, an unfinished run from its last checkpoint."
_SHARED = (
    "Shared layers, their bridge and their teacher are no longer trained, since plain `medium` gives a better model "
    "in less time. Leave them out, in a new --workdir. To start from another run, use --config.init."
)
_LINKER = "The linker is no longer trained. Its successor is --config=resolver:medium, on corpora made by `prepare`."
_STEPS = {
    **dict.fromkeys(("shared", "shared_layers", "shared_memory_gb", "upper_length", "bridge", "teacher"), _SHARED),
    **dict.fromkeys(("linker", "ready"), _LINKER),
}


def message(name: str) -> str:
    """Empty, unless `name` is a setting, a flag, a word of the variant or a setup that was removed."""
    return f"`{name}` was removed. {_STEPS[name]} {_STILL_ANSWERS}" if name in _STEPS else ""


def refuse(name: str) -> None:
    if name in _STEPS:
        raise InputError(message(name))
