"""Downloading the known sets and LitBank into a cache, checked. Pooch does the transfers."""

import dataclasses
import hashlib
import logging
import os
import pathlib
import posixpath
import sys
import zipfile

from data_prep.common import hashing, locations, writing
from data_prep.common.locations import PathLike
from data_prep.datasets import catalog, records
from data_prep.errors import InputError
from data_prep.example import WrittenSet
from data_prep.qa import loader

_RETRIES = 2


def _fetch(url: str, sha256: str) -> pathlib.Path:
    """The cached file. `$COREFQA_MIRROR` is a server that has each address's host and path under its own."""
    import pooch
    import requests

    name = f"{hashing.digest(url)[:8]}-{posixpath.basename(url)}"
    if mirror := os.environ.get("COREFQA_MIRROR"):
        url = f"{mirror.rstrip('/')}/{url.split('://', 1)[1]}"
    folder = locations.cache_folder("downloads")
    cache = pooch.Pooch(folder, "", {name: sha256 or None}, {name: url}, retry_if_failed=_RETRIES)
    try:
        return pathlib.Path(
            cache.fetch(name, downloader=pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=60))
        )
    except requests.RequestException as error:
        cause = "there is no connection" if error.response is None else f"the answer was {error.response.status_code}"
        raise InputError(
            f"Could not download {url}: {cause}. If this machine is offline, run the command on another and copy the "
            "result, or get the file yourself and give it to `corefqa prepare FILE --name NAME`."
        ) from error
    except ValueError as error:
        raise InputError(f"{url} is not the file on record: its SHA-256 is not {sha256}. Nothing was kept.") from error
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}. Free some space, or set COREFQA_CACHE.") from error


def _reject(path: pathlib.Path, url: str) -> InputError:
    path.unlink()
    return InputError(f"{url} is not the file on record: its checksum differs. Nothing was kept.")


def file_of(known: catalog.KnownSet) -> pathlib.Path:
    path = _fetch(known.url, known.sha256)
    if known.git_blob:
        data = path.read_bytes()
        if hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest() != known.git_blob:
            raise _reject(path, known.url)
    if not known.member:
        return path
    unpacked = path.with_name(posixpath.basename(known.member))
    with zipfile.ZipFile(path) as archive:
        writing.write_bytes(unpacked, archive.read(known.member))
    return unpacked


def prepare_known(name: str, data_dir: PathLike | None, accept_ldc: bool, replace: bool = False) -> WrittenSet:
    if name not in catalog.SETS:
        raise InputError(
            f"{name} is not a set that can be downloaded ({', '.join(catalog.SETS)}). Run: {catalog.remedy(name)}"
        )
    known = catalog.SETS[name]
    if known.licensed and not accept_ldc:
        raise InputError(f"{name} holds OntoNotes text. If you have its licence from the LDC, pass --accept-ldc.")
    records.check_name(name, data_dir)
    qa_set = loader.read_files([file_of(known)], known.answer_mode)
    if len(qa_set) != known.questions:
        logging.getLogger(__name__).warning(
            "%s has %d questions, not the %d expected.", name, len(qa_set), known.questions
        )
    provenance = {**qa_set.provenance, "known": name, "url": known.url}
    return records.write(dataclasses.replace(qa_set, provenance=provenance), name, data_dir, replace)


def fetch_litbank(data_dir: PathLike | None) -> str:
    """Writes LitBank's coreference files (Bamman, Lewke and Mansoor 2020), and returns their folder."""
    target = records.root(data_dir) / "corpora" / "litbank"
    writing.check_replaceable(target, "a corpus")
    path = _fetch(catalog.LITBANK_URL, "")
    try:
        with zipfile.ZipFile(path) as archive:
            members = [
                m for m in archive.namelist() if posixpath.dirname(m).endswith("/coref/conll") and m.endswith(".conll")
            ]
            contents = {posixpath.basename(member): archive.read(member) for member in sorted(members)}
    except zipfile.BadZipFile:
        contents = {}
    if hashlib.sha256(b"".join(contents.values())).hexdigest() != catalog.LITBANK_SHA256:
        raise _reject(path, catalog.LITBANK_URL)
    with writing.whole_folder(target, "a corpus") as folder:
        for name, data in contents.items():
            (folder / name).write_bytes(data)
    return str(target)
