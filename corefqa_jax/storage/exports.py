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

READY, READY_RESOLVER = "ready", "ready-resolver"
SHIPPED = {READY: Path(__file__).parent / READY / "reader", READY_RESOLVER: Path(__file__).parent / READY / "resolver"}
"""The ready model is two adapters over one base model: one for questions, and one for clusters and marked anaphors."""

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
