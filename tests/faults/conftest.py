import pytest
from faults.machine import outcome
from shapes import QUICK, write_shapes

import fewlabel


class Job:
    """One small run, with images and a cache of its own. Its frozen trunk fills both parts of the cache."""

    def __init__(self, root):
        self.labelled, self.pool = write_shapes(root / "labelled", 4), write_shapes(root / "pool", 4, 1, loose=True)
        self.root, self.cache, self.out = root, root / "cache", root / "run"
        self.options = QUICK | {"unlabelled": self.pool, "tune": "last:1", "method": "fixmatch", "steps": 6}
        self.options |= {"batch_size": 3, "held_folds": 0, "scores_only": True, "test": self.labelled.with_name("test")}
        write_shapes(root / "test", 3, seed=2)

    def train(self, out="run", **options):
        fewlabel.train(self.labelled, out=self.root / out, **self.options | options)
        return outcome(self.root / out)


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path / "cache"))
    return Job(tmp_path)
