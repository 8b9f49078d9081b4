"""Full disks, read-only folders, locked tables and files cut short."""

import os
import shutil

import pytest
from faults.machine import contents, read_only, stopped_at

import fewlabel
from fewlabel import FewlabelError
from fewlabel.runtime.files import guarded, write_text
from fewlabel.runtime.progress import console


def test_a_full_disk_is_named_and_the_run_goes_on_once_there_is_room(job, monkeypatch):
    resource = pytest.importorskip("resource")
    whole = job.train("whole", scores_only=False)
    shutil.rmtree(job.cache)
    monkeypatch.setattr(console, "quiet", True)  # pytest captures into a file
    limits, refused = resource.getrlimit(resource.RLIMIT_FSIZE), set()
    for room in 0, 16_000, 20_000, 200_000:
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(FewlabelError, match=r"Cannot write .* disk is full") as error:
                job.train(scores_only=False)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        refused |= {part for part in ("images", "features", "checkpoints") if part in str(error.value)}
    assert len(refused) == 3
    assert not list(job.root.rglob("*.partial*"))
    assert job.train(scores_only=False) == whole


def test_inputs_may_be_read_only_and_so_may_a_cache_that_holds_all_that_is_needed(job):
    with read_only(job.labelled, job.pool):
        whole = job.train("whole", scores_only=False)
    with read_only(job.cache):
        assert job.train(scores_only=False) == whole
        fewlabel.predict(job.out, job.pool, out=job.root / "predictions.csv")
        with pytest.raises(FewlabelError, match=r"Permission denied.*FEWLABEL_CACHE moves"):
            job.train("larger", size=24)
    assert len((job.root / "predictions.csv").read_text().splitlines()) == 13


def test_a_folder_that_cannot_be_written_is_named_before_any_work(job):
    with read_only(job.out), pytest.raises(FewlabelError, match=r"Cannot write .*run: Permission denied"):
        job.train()
    assert not list(job.cache.rglob("*.images"))


@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.999])
def test_checkpoints_and_cache_files_that_were_cut_short_are_made_again(job, kept):
    whole = job.train("whole")
    with stopped_at(3):
        job.train()
    for file in [*job.cache.rglob("*.images"), *job.cache.rglob("*.npy"), *job.out.glob("checkpoints/*")]:
        os.truncate(file, int(kept * file.stat().st_size))
    assert job.train() == whole


def test_a_finished_run_does_not_hide_that_its_model_is_damaged(job, capsys):
    job.train(scores_only=False)
    os.truncate(job.out / "model" / "model.safetensors", 5000)
    job.train(scores_only=False)
    assert "Model: missing or damaged" in capsys.readouterr().err


def test_a_table_that_is_open_in_excel_is_refused_before_the_work(tmp_path):
    table = tmp_path / "predictions.csv"
    with guarded(table):
        write_text(table, "old")
    with read_only(table), pytest.raises(FewlabelError, match="open in another program"), guarded(table):
        pytest.fail("the work began")
    assert contents(tmp_path) == {"predictions.csv": b"old"}


@pytest.mark.parametrize("meanwhile", ["opened", "edited"])
def test_a_table_that_a_person_takes_up_during_the_work_costs_neither_version(tmp_path, meanwhile):
    table = tmp_path / "predictions.csv"
    with guarded(table):
        write_text(table, "old")
    with pytest.raises(FewlabelError, match="The new file is") as error, guarded(table):  # noqa: PT012
        theirs = "my answers" if meanwhile == "edited" else "old"
        table.write_text(theirs)
        with read_only(*[table] * (meanwhile == "opened")):
            write_text(table, "new")
    (kept,) = set(tmp_path.iterdir()) - {table}
    assert (table.read_text(), kept.read_text()) == (theirs, "new")
    assert kept.name in str(error.value)


def test_a_study_goes_on_while_its_table_is_open_and_writes_it_afterwards(job):
    study = job.options | {"labelled": job.labelled, "method": "supervised", "grid": {"seed": [0, 1]}}
    del study["unlabelled"]
    with read_only(job.out / "results.csv"), pytest.raises(FewlabelError, match=r"results\.csv.*another program"):
        fewlabel.study(study, out=job.out)
    records = contents(job.out / "records")
    assert [run["status"] for run in fewlabel.study(study, out=job.out)["runs"]] == ["finished"] * 2
    assert contents(job.out / "records") == records
