"""The promise, where it is likeliest to break: on labels that do not speak for the pool."""

import json
import shlex
import shutil

import pytest
from typer.testing import CliRunner

import fewlabel
from fewlabel import FewlabelError
from fewlabel.cli import app
from fewlabel.data.readers.tables import read_table, write_table


def result_of(run):
    return json.loads((run / "result.json").read_text(encoding="utf-8"))


def holds(world, run, precision):
    right = world.added_right(run)
    assert len(right) == result_of(run)["counts"]["added"]
    return right.sum() >= precision * len(right)


@pytest.fixture(scope="module")
def mixed(world):
    """A third of this pool is of no class, and the model is sure that those images are ants."""
    return world.make("mixed", 1200, kinds=(0, 1, 2, 3, 1, 3), noisy=0.04)


def test_without_answers_there_are_guesses_and_questions_and_the_next_command_works(world, capfd):
    run = world.root / "a run"
    result = world.grow(run)
    said, rows, sheet = capfd.readouterr().err, world.rows(run / "labels.csv"), run / "to_label.csv"
    assert (result["counts"]["added"], result["counts"]["asked"], result["precision"]["guarantee"]) == (0, 0, "none")
    pool = [row for row in rows if row["source"] != "given"]
    assert len(pool) == 480
    assert not any(row["label"] for row in pool)
    predicted = {row["path"].rpartition("/")[2]: row["label"] for row in fewlabel.predict(run, world.pool)}
    assert {row["path"].rpartition("/")[2]: row["suggested"] for row in pool} == predicted
    assert f"About {len(world.rows(sheet))} answers" in said
    assert not any(row["suggested"] or row["confidence"] for row in world.rows(sheet))

    world.answer(sheet)
    command = shlex.split(said.partition("Then run: fewlabel ")[2].splitlines()[0])
    assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
    settled = result_of(run)
    assert (settled["precision"]["guarantee"], settled["counts"]["asked"]) == ("pool-sample", len(world.rows(sheet)))
    assert settled["counts"]["added"] > 200
    assert holds(world, run, 0.85)
    assert "At least 85% of them are right" in (run / "report.html").read_text(encoding="utf-8")

    before = {file: file.read_bytes() for file in run.rglob("*") if file.is_file()}
    fewlabel.spot_check(run, answers=sheet)  # no answer counts twice
    assert world.grow(run) == settled
    assert {file: file.read_bytes() for file in run.rglob("*") if file.is_file()} == before


def test_a_pool_with_images_of_no_class_keeps_the_promise_and_other_teaches(world, mixed, tmp_path):
    options = {"unlabelled": mixed, "precision": 0.9}
    assert world.grow(tmp_path, **options)["counts"]["added"] == 0
    result = world.grow(tmp_path, **options, answer=world.person, questions=300)
    assert result["counts"]["asked"] <= 300
    assert result["counts"]["added"] > 400
    assert holds(world, tmp_path, 0.9)
    other = next(share for share in result["pool_shares"] if share["name"] == "other")
    assert other["interval"][0] < 1 / 3 < other["interval"][1]

    again = fewlabel.check(tmp_path / "labels.csv")
    assert again["classes"] == world.classes
    assert any((row["label"], row["source"]) == ("other", "asked") for row in world.rows(tmp_path / "labels.csv"))


def test_labels_of_clear_images_only_do_not_vouch_for_the_hard_ones(world, tmp_path):
    options = {"labelled": world.make("clear", 240, by_class=True, noisy=0), "precision": 0.95}
    assert world.grow(tmp_path, **options)["counts"]["added"] == 0
    assert world.grow(tmp_path, **options, answer=world.person, questions=200)["counts"]["added"] > 0
    assert holds(world, tmp_path, 0.95)


@pytest.mark.parametrize("calibration", ["auto", "held-out"])
def test_a_class_that_is_rare_among_the_labels_is_not_absorbed_in_silence(world, tmp_path, calibration):
    options = {
        "labelled": world.make("lopsided", 200, by_class=True, kinds=(0,) * 99 + (1,), noisy=0.9),
        "unlabelled": world.make("shifted", 400, kinds=(0, 0, 0, 0, 1), noisy=0.9),
        "calibration": calibration,
        "precision": 0.95,
    }
    assert world.grow(tmp_path, **options)["counts"]["added"] == 0
    result = world.grow(tmp_path, **options, answer=world.person)
    assert holds(world, tmp_path, 0.95)
    assert [(rare["name"], rare["into"]) for rare in result["absorbed"]] == [("bee", "ant")]
    assert "is being absorbed" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_given_labels_vouch_on_the_users_word_and_say_what_that_assumes(grown):
    assert len(grown[1]["precision"]["assumptions"]) == 4
    assert (grown[0] / "report.html").read_text(encoding="utf-8").count("It assumes") == 4


def test_a_uniform_sample_vouches_alone(world, mixed, tmp_path):
    world.grow(tmp_path / "first", unlabelled=mixed, steps=2)
    fewlabel.suggest(tmp_path / "first", 200, random=True, out=(sample := tmp_path / "sample.csv"))
    result = world.grow(tmp_path / "run", world.answer(sample), unlabelled=mixed, calibration="held-out", precision=0.6)
    assert (result["precision"]["guarantee"], result["precision"]["calibration_labels"]) == ("pool-sample", 200)
    assert holds(world, tmp_path / "run", 0.6)
    other = next(share for share in result["pool_shares"] if share["name"] == "other")
    assert other["interval"][0] < 1 / 3 < other["interval"][1]


def test_a_samples_answers_of_no_class_count_against_it_once(world, unanswered, tmp_path):
    fewlabel.suggest(unanswered, 200, random=True, out=(sample := tmp_path / "sample.csv"))
    world.answer(sample, lambda n, row: ["other", "?"][n % 2] if n % 25 == 0 else world.true_label(row["path"]))
    result = world.grow(tmp_path / "run", sample, precision=0.7)
    assert (result["precision"]["guarantee"], "withdrawn" in result["precision"]) == ("pool-sample", False)
    assert result["counts"]["added"] > 150
    assert holds(world, tmp_path / "run", 0.7)


@pytest.mark.parametrize("wrong", ["other", ""])
def test_a_refuted_promise_is_withdrawn_everywhere(world, grown, copied, tmp_path, wrong):
    run = copied(grown[0])
    with (run / "report.html").open("a", encoding="utf-8") as report:
        report.write("Our notes")
    fewlabel.spot_check(run, count=100, out=(sheet := tmp_path / "check.csv"))
    world.answer(sheet, lambda number, row: wrong if number % 5 < 2 else world.true_label(row["path"]))
    checked = fewlabel.spot_check(run, answers=sheet)
    assert (checked["checked"], checked["added"]) == (100, 0)

    result, page = result_of(run), (run / "report.html").read_text(encoding="utf-8")
    assert (result["precision"]["guarantee"], result["precision"]["bound"]) == ("none", None)
    assert not len(world.added_right(run))
    assert not list(run.glob("classes/*/model-*"))
    assert not any(row["added"] for row in result["growth"]["classes"])
    assert "is withdrawn" in page
    assert "At least" not in page
    assert next(run.glob("report-edited-*.html")).read_text(encoding="utf-8").endswith("Our notes")


def test_answers_go_on_with_their_check_in_a_new_run_of_another_size(world, unanswered, copied, tmp_path):
    first = copied(unanswered)
    sheet = world.answer(first / "to_label.csv")
    result = world.grow(tmp_path, sheet, size=24, side=12, seed=3)
    assert (result["precision"]["guarantee"], result["counts"]["labelled"]) == (
        "pool-sample",
        240 + len(world.rows(sheet)),
    )
    assert result["counts"]["added"] == fewlabel.spot_check(first, answers=sheet)["added"] > 200
    assert holds(world, tmp_path, 0.85)


def test_a_new_run_at_another_precision_is_a_further_attempt(world, unanswered, copied, tmp_path):
    result = world.grow(tmp_path, world.answer(copied(unanswered) / "to_label.csv"), precision=0.8)
    assert (result["counts"]["added"], result["precision"]["attempts"]) == (0, 2)


@pytest.mark.parametrize("word", ["skip", "bea"])
def test_an_unknown_word_is_refused_by_its_row(world, unanswered, copied, word):
    run = copied(unanswered)
    sheet = world.answer(run / "to_label.csv", lambda n, row: {1: "?", 2: "OTHER", 5: word}.get(n, "ant"))
    for read in (lambda: fewlabel.spot_check(run, answers=sheet), lambda: fewlabel.check([world.given, sheet])):
        with pytest.raises(FewlabelError, match=f"Row 7 of .*'{word}' is no class"):
            read()
    assert result_of(run)["counts"]["asked"] == 0
    assert fewlabel.check([world.given, sheet], add_classes=word)["classes"] == sorted([*world.classes, word])


def test_label_studio_settles_a_run_blind(world, unanswered, copied, tmp_path):
    run = copied(unanswered)
    fewlabel.spot_check(run, count=90, out=tmp_path / "ask.json")
    tasks = json.loads((tmp_path / "ask.json").read_text(encoding="utf-8"))
    assert {choice["value"] for choice in tasks[0]["data"]["choices"]} == {*world.classes, "other", "?"}
    for task in tasks:
        assert "predictions" not in task
        choice = {"from_name": "label", "value": {"choices": [world.true_label(task["data"]["path"])]}}
        task["annotations"] = [{"result": [choice]}]
    (export := tmp_path / "export.json").write_text(json.dumps(tasks), encoding="utf-8")
    assert fewlabel.spot_check(run, answers=export)["added"] == len(list(run.glob("classes/*/model-*"))) > 200


def test_what_a_person_wrote_into_the_table_survives_settling(world, unanswered, copied):
    run = copied(unanswered)
    table, asked = read_table(run / "labels.csv"), set(read_table(run / "to_label.csv")["path"])
    place = max(
        (place for place in range(240, 720) if table["path"][place] not in asked), key=table["confidence"].__getitem__
    )
    table["label"][place] = mine = next(name for name in world.classes if name != table["suggested"][place])
    write_table(run / "labels.csv", table | {"note": ["seen"] * 720})
    assert fewlabel.spot_check(run, answers=world.answer(run / "to_label.csv"))["added"]
    row = world.rows(run / "labels.csv")[place]
    assert (row["label"], row["source"], row["note"]) == (mine, "", "seen")


def test_a_function_that_fails_loses_no_answer_and_is_not_asked_again(world, tmp_path):
    seen = []

    def person(paths, last="ant"):
        seen.extend(paths)
        return [*world.person(paths[:-1]), last if len(seen) == 40 else world.true_label(paths[-1])]

    with pytest.raises(FewlabelError, match=r"'antt' is no class\. Did you mean 'ant'"):
        world.grow(tmp_path, answer=lambda paths: person(paths, "antt"), questions=100, precision=0.95)
    assert result_of(tmp_path)["counts"]["asked"] == 39
    with pytest.raises(FewlabelError, match="returned 0 answers"):
        world.grow(tmp_path, answer=lambda paths: [], precision=0.95)
    assert world.grow(tmp_path, answer=person, questions=70, precision=0.95)["counts"]["asked"] == 70
    assert len(seen) - len(set(seen)) <= 1


def test_a_copy_in_the_pool_gets_a_guess_too(world, tmp_path):
    pool = shutil.copytree(world.pool, tmp_path / "pool")
    shutil.copy(pool / "pool-0.png", pool / "twin.png")
    world.grow(tmp_path / "run", unlabelled=pool)
    twins = [
        row for row in world.rows(tmp_path / "run" / "labels.csv") if row["path"].endswith(("/pool-0.png", "twin.png"))
    ]
    assert twins[0]["suggested"] == twins[1]["suggested"] != ""


@pytest.mark.parametrize("tune", ["head", "scratch"])
def test_the_model_is_trains(world, tmp_path, tune):
    options = {"unlabelled": world.pool, "backbone": "lenet5", "steps": 10, "folds": 2, "tune": tune, "baseline": False}
    fewlabel.grow(world.given, out=tmp_path / "grown", answer=world.person, **options)
    fewlabel.train(world.given, out=tmp_path / "trained", **options)
    for file in "model.safetensors", "model.json":
        assert (tmp_path / "grown" / "model" / file).read_bytes() == (
            tmp_path / "trained" / "model" / file
        ).read_bytes()
