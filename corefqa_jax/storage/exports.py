"""What an exported folder holds beside a Hugging Face model's files."""

from typing import Any

from corefqa_jax.older import formats
from data_prep.common import checksums, writing
from data_prep.common.locations import Path
from data_prep.errors import InputError

FORMAT_VERSION = 4
KIND = "an export"
MARKER = "corefqa.json"
HEADS = "heads.safetensors"
ADAPTER = "adapter.safetensors"
"""All that was learnt, in 16 bits, where the export names its base model and does not hold it."""

READY, READY_LARGE, READY_RESOLVER = "ready", "ready-large", "ready-resolver"
_FOLDERS = {READY: "reader", READY_LARGE: "large", READY_RESOLVER: "resolver"}
SHIPPED = {name: Path(__file__).parent / READY / folder for name, folder in _FOLDERS.items()}
"""Each is an adapter. `ready` shares its base model with the resolver."""
READY_READERS = (READY, READY_LARGE)
"""They answer questions, and leave clusters and marked anaphors to the resolver."""

_AS_PLAIN = f"To use the folder as a plain Hugging Face model, remove {MARKER} and {writing.MANIFEST} from it."
_REMEDY = f"Copy it again, or export the run again. {_AS_PLAIN}"


def about(folder: Path) -> dict[str, Any] | None:
    """The export's description, or None for any other folder."""
    if (folder / MARKER).exists():
        stored = checksums.read(folder / MARKER, _REMEDY, FORMAT_VERSION)
        return stored | {"model": formats.model(stored["model"])}
    if writing.kind_of(folder) == KIND:
        raise InputError(f"{folder / MARKER} is missing. {_REMEDY}")
    return None


def check(folder: Path) -> None:
    """Refuses an export whose files are not as they were written."""
    checksums.check_files(about(folder) or {}, folder, _REMEDY)
