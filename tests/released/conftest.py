import pathlib
import tarfile

import pytest


@pytest.fixture
def enter_archive(tmp_path, monkeypatch):
    """Unpacks one of this folder's archives, and works inside it as the release that wrote it did."""

    def enter(name):
        with tarfile.open(pathlib.Path(__file__).with_name(name)) as archive:
            archive.extractall(tmp_path, filter="data")
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("COREFQA_DATA", "sets")
        return tmp_path

    return enter
