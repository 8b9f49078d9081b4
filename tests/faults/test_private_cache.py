import os

import pytest
from data.making import class_folders, load, write

from fewlabel.runtime.files import MARKER, cache_folder

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Windows has no modes")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path / "cache"))
    before = os.umask(0o022)
    yield tmp_path / "cache"
    os.umask(before)


def open_to_others(cache):
    files = (file for file in cache.rglob("*") if file.is_file() and file.name != MARKER)
    return [
        file
        for file in files
        if all(path.stat().st_mode & 0o077 for path in (file, *file.parents) if path.is_relative_to(cache))
    ]


def test_a_new_cache_is_private_and_an_open_one_is_closed(tmp_path, cache):
    load(class_folders(tmp_path / "faces"))
    assert list(cache.rglob("*.images"))
    assert not open_to_others(cache)
    for path in cache.rglob("*"):
        path.chmod(0o755)
    assert open_to_others(cache)
    cache_folder("written")
    assert not open_to_others(cache)


def test_a_users_own_files_in_that_folder_stay_as_they_are(tmp_path, cache):
    theirs = write(cache / "images/holiday.txt", "")
    load(class_folders(tmp_path / "faces"))
    assert open_to_others(cache) == [theirs]
