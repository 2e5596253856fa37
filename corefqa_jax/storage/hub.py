"""Fetching a model's files from Hugging Face, and saying what a failure means."""

import contextlib
import sys
import time
from typing import Any

from data_prep.common.locations import Path
from data_prep.errors import InputError, Transient

_PAUSES = (2, 8)
"""Seconds before each further try."""


def _status(error: BaseException | None) -> int | None:
    """The library wraps the hub's answer in an error about its own cache."""
    if error is None:
        return None
    return getattr(getattr(error, "response", None), "status_code", None) or _status(error.__cause__)


def _is_outage(error: Exception) -> bool:
    status = _status(error) or 0
    return status == 429 or status >= 500


def _explained(error: Exception, name: str, revision: str) -> InputError:
    status, failed = _status(error), f"{name} could not be fetched from Hugging Face"
    if _is_outage(error):
        return Transient(f"{failed}, which is busy or down (status {status}). Try again in a few minutes.")
    wanted = f"the name and the revision {revision}" if revision else "the name"
    if status in (401, 403):
        # Without a token, the hub gives this answer for a name that it lacks too.
        return InputError(
            f"{failed}, which refused access (status {status}). Check {wanted}, and your token: a private or gated "
            "model needs one, and an expired one is refused. Set HF_TOKEN, or run `hf auth login`."
        )
    cause = str(error).partition("\n")[0]
    return InputError(
        f"{name} is not a folder, and could not be fetched from Hugging Face ({cause}). "
        f"Check {wanted}{'' if status else ', and the network'}."
    )


def say_size(name: str, revision: str, file: str) -> None:
    """Unless the file is cached. Like the progress bar, this goes to stderr, where a Python program shows it too."""
    import huggingface_hub

    with contextlib.suppress(Exception):  # `fetch` meets the same fault, and explains it.
        if huggingface_hub.try_to_load_from_cache(name, file, revision=revision or None) is None:
            size = huggingface_hub.hf_hub_download(name, file, revision=revision or None, dry_run=True).file_size or 0
            print(f"Downloading {name} from Hugging Face, once: {size / 1e6:,.0f} MB.", file=sys.stderr)


def fetch(name: str, revision: str, patterns: list[str]) -> Path:
    """The cache's folder that holds those of the model's files which match."""
    import huggingface_hub.utils

    class Bar(huggingface_hub.utils.tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            # Files that are already cached need no bar.
            super().__init__(*args, **options | {"delay": 3} | ({} if sys.stderr.isatty() else {"disable": True}))

    pauses = list(_PAUSES)
    while True:
        try:
            found = huggingface_hub.snapshot_download(
                name, revision=revision or None, allow_patterns=patterns, tqdm_class=Bar
            )
            return Path(found)
        except Exception as error:  # The hub, its HTTP client and the file system share no base class.
            if not (pauses and _is_outage(error)):
                raise _explained(error, name, revision) from error
            time.sleep(pauses.pop(0))
