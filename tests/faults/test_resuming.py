"""What may change between a run and its resume, and what may not."""

import json
import os
import shutil

import pytest
import torch
from faults.machine import contents, outcome, stopped_at
from PIL import Image
from shapes import shapes
from torch import nn

import fewlabel
from fewlabel import FewlabelError
from fewlabel.algorithms.supervised import Supervised

METHOD = """
from fewlabel.algorithms.supervised import Supervised

class Own(Supervised):
    def loss(self, step):
        return {}
"""


def test_a_changed_image_is_named_and_the_run_resumes_once_it_is_restored(job):
    whole = job.train("whole")
    with stopped_at(3):
        job.train()
    saved, file = contents(job.out), job.pool / "1-4.png"
    original, other = file.read_bytes(), job.labelled / "bars" / "0-0.png"
    for change, told in (
        (file.unlink, "1-4.png is gone"),
        (lambda: Image.fromarray(shapes(1, seed=9)[0][0]).save(file), "1-4.png has changed"),
        (lambda: file.write_bytes(original[:100]), "1-4.png has changed"),
        (lambda: shutil.copy(other, job.pool / "extra.png"), "extra.png is new"),
    ):
        change()
        with pytest.raises(FewlabelError, match=f"other data: .*{told}"):
            job.train()
        file.write_bytes(original)
        (job.pool / "extra.png").unlink(missing_ok=True)
    assert contents(job.out) == saved
    other.chmod(0o444)
    assert job.train() == whole


def test_a_table_with_another_label_or_order_is_refused(job):
    rows = [f"{file.relative_to(job.root)},{file.parent.name}" for file in sorted(job.labelled.glob("*/*"))]
    job.labelled = job.root / "labels.csv"
    job.labelled.write_text("\n".join(rows))
    with stopped_at(3):
        job.train(labels_per_class=2)
    for changed, told in (rows[::-1], "another order"), ([rows[0][:-4] + "blocks", *rows[1:]], "another label"):
        job.labelled.write_text("\n".join(changed))
        with pytest.raises(FewlabelError, match=told):
            job.train(labels_per_class=2)


def test_a_runs_own_settings_file_resumes_it(job):
    whole = job.train("whole")
    with stopped_at(3):
        job.train()
    fewlabel.train(config=job.out / "settings.toml", out=job.out)
    assert outcome(job.out) == whole


def test_an_edited_method_does_not_pass_for_the_one_that_ran(job):
    file = job.root / "own.py"
    file.write_text(METHOD.format("step.number / 0"))
    with pytest.raises(ZeroDivisionError):
        job.train(method=f"{file}:Own")
    file.write_text(METHOD.format("1 * super().loss(step)"))  # nothing was trained, so the folder may be used again
    assert job.train(method=f"{file}:Own") == job.train(method=f"{file}:Own")
    file.write_text(METHOD.format("3 * super().loss(step)"))
    with pytest.raises(FewlabelError, match="Your method has changed"):
        job.train(method=f"{file}:Own")


def test_nor_does_a_class_that_was_defined_again(job):
    class Own(Supervised):
        def loss(self, step):
            return super().loss(step)

    job.train(method=Own)

    class Own(Supervised):
        def loss(self, step):
            return 2 * super().loss(step)

    with pytest.raises(FewlabelError, match="Your method has changed"):
        job.train(method=Own)


def test_another_network_does_not_pass_for_the_one_that_ran(job):
    def network(width):
        return nn.Sequential(nn.Conv2d(3, width, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1))

    assert job.train(backbone=network(4), tune="all") == job.train(backbone=network(4), tune="all")
    job.train("frozen", backbone=network(4), tune="head")
    for out, width, tune in ("run", 5, "all"), ("frozen", 4, "head"):
        with pytest.raises(FewlabelError, match="Your network has changed"):
            job.train(out, backbone=network(width), tune=tune)


def test_a_loss_that_turns_nan_stops_the_run_and_saves_no_model(job):
    (file := job.root / "own.py").write_text(METHOD.format("super().loss(step) * (1, float('nan'))[step.number > 2]"))
    for _ in range(2):
        with pytest.raises(FewlabelError, match=r"stopped being a number.*learning_rate"):
            job.train(method=f"{file}:Own", scores_only=False)
    assert not {"model", "result.json"} & set(os.listdir(job.out))  # noqa: PTH208


def test_a_checkpoint_that_no_longer_fits_starts_its_part_again(job):
    whole = job.train("whole")
    with stopped_at(3):
        job.train()
    (file,) = job.out.glob("checkpoints/*.pt")
    torch.save(torch.load(file) | {"method": {"renamed": torch.zeros(3)}}, file)
    assert job.train() == whole


def test_the_time_before_a_kill_counts(job):
    with stopped_at(3):
        job.train()
    written = (job.out / ".fewlabel").stat().st_mtime
    os.utime(next(job.out.glob("checkpoints/*.pt")), (written + 1000, written + 1000))
    job.train()
    assert json.loads((job.out / "result.json").read_text())["seconds"] > 1000


def test_a_study_and_a_run_refuse_each_others_folders(job):
    study = job.options | {"labelled": job.labelled}
    fewlabel.study(study, out=job.root / "study")
    with pytest.raises(FewlabelError, match="no run that can be resumed"):
        job.train("study")
    job.train()
    with pytest.raises(FewlabelError, match="no fewlabel study"):
        fewlabel.study(study, out=job.out)
