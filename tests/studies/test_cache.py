import os
from pathlib import Path

import pytest
from typer.testing import CliRunner

import fewlabel
from fewlabel.cli import app
from fewlabel.errors import FewlabelError
from fewlabel.networks import families
from fewlabel.runtime.cache_files import PARTS, cached_files, trim


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def train(base, cache, tmp_path):
    settings = base | {"tune": "head", "method": "supervised", "scores_only": True}
    return lambda out="run": fewlabel.train(**settings, out=tmp_path / out)["test"]


def files(cache):
    return {path for path in cache.rglob("*") if path.is_file() and path.name != ".fewlabel"}


def test_clearing_deletes_all_that_we_made_and_nothing_else(cache, train):
    theirs = {cache / name for name in ("notes.txt", "images/cats/a/1.png", "checks/mine.npy", "datasets/svhn/a.mat")}
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("precious")
    scores = train()
    held = fewlabel.cache("show")
    assert held["parts"]["features"] > 0
    assert fewlabel.cache("clear")["freed"] == held["bytes"]
    assert files(cache) == theirs
    assert train("again") == scores


def test_clearing_one_source_takes_its_images_and_features(cache, train, folders):
    train()
    before = fewlabel.cache("show")
    assert str((folders / "test").resolve()) in CliRunner().invoke(app, ["cache", "show"]).output
    fewlabel.cache("clear", folders / "test")
    after = fewlabel.cache("show")
    assert list(after["sources"]) == [str((folders / "train").resolve())]
    assert 0 < after["parts"]["features"] < before["parts"]["features"]
    with pytest.raises(FewlabelError, match="holds nothing of"):
        fewlabel.cache("clear", folders / "test")


def test_the_limit_drops_the_least_recently_used(cache, train, monkeypatch):
    scores = train()
    oldest = cached_files("images")[0]
    os.utime(oldest.path, (1, 1))
    assert trim(fewlabel.cache("show")["bytes"] - 1) == oldest.size
    assert not oldest.path.exists()

    monkeypatch.setenv("FEWLABEL_CACHE_LIMIT", "0")
    assert train("again") == scores
    assert os.name == "nt" or not any(cached_files(part) for part in PARTS)
    monkeypatch.setenv("FEWLABEL_CACHE_LIMIT", "lots")
    with pytest.raises(FewlabelError, match="number of gigabytes"):
        train("refused")


def test_download_fetches_what_a_study_needs_at_its_scale(monkeypatch):
    monkeypatch.setattr(families, "hub_file", lambda repository, file, *_: Path(repository, file))
    clip = "timm/vit_base_patch32_clip_224.openai"
    needed = [str(Path(clip, name)) for name in ("open_clip_model.safetensors", "open_clip_config.json")]
    assert fewlabel.cache("download", "fer-table-8")["files"] == needed
    assert fewlabel.cache("download", "fer-table-8", scale="paper")["files"] == []
    assert set(needed) < set(fewlabel.cache("download", "auto")["files"])
    with pytest.raises(FewlabelError, match="Unknown backbone"):
        fewlabel.cache("download", "resnet19")
