"""The commands of the manual, as they stand there, on generated images and a tiny network."""

import re
import shlex
import shutil
from functools import partial
from pathlib import Path

import pytest
from shapes import CLASSES, write_shapes
from stand_ins import FRUITS, write_pictures
from typer.testing import CliRunner

import fewlabel
from fewlabel.cli import app
from fewlabel.data import inputs
from fewlabel.data.pixels import decoding
from fewlabel.data.pixels.pictures import resized, to_pixels
from fewlabel.data.readers import sources
from fewlabel.data.readers.published import downloads
from fewlabel.data.readers.tables import read_table, write_table
from fewlabel.growing import report_data
from fewlabel.networks.tuning import Scratch

DOCS = Path(__file__).parents[2] / "docs"
SMALL = shlex.split("--backbone tiny --steps 4 --batch-size 6 --set baseline=false --set folds=2")


def commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("fewlabel ")]


def run(command, *more):
    small = SMALL if command[0] in ("train", "grow") else []
    done = CliRunner().invoke(app, [*command, *small, *more], catch_exceptions=False)
    assert done.exit_code == 0, done.output


def answer(table, count=100):
    """As a person would, who gets each image right and stops after ``count``."""
    columns = read_table(Path(table))
    labels = [CLASSES[int(Path(path).stem.partition("-")[2]) % 3] for path in columns["path"]]
    write_table(Path(table), columns | {"label": labels[:count] + [""] * len(labels[count:])})


def by_number(table, column):
    """A column, by the number that ends each image's name."""
    return {int(re.findall(r"\d+", path)[-1]): value for path, value in zip(table["path"], table[column], strict=True)}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(report_data, "_MAPPED_GIVEN", 5)
    monkeypatch.setattr(report_data, "MAPPED_POOL", 10)


def test_getting_started(monkeypatch):
    pytest.importorskip("onnxruntime")

    def whole(raw, side, pixel_range):  # stands in for the detector, since generated images show no faces
        return resized(to_pixels(raw, side, pixel_range)[None], side)[0]

    monkeypatch.setattr(sources, "load_detector", lambda: None)
    monkeypatch.setattr(decoding, "main_face", whole)
    monkeypatch.setattr(inputs, "all_faces", lambda *given: [((0, 0, 16, 16), whole(*given[:3]))])
    write_shapes(Path("sorted"), 5), write_shapes(Path("pool"), 20, 1, True), write_shapes(Path("new"), 2, 2, True)
    for command in commands("getting-started.md"):
        if command[0] == "label":  # which waits for a person: tests/page has one
            continue
        for table in {"ask.csv", "grown/to_label.csv"} & {*command} if command[0] != "suggest" else ():
            answer(table, 20)
        run(command, *["--size", "16"] * (command[0] in ("train", "grow")))
    assert read_table(Path("grown/labels.csv"))["source"].count("asked") == 40
    assert read_table(Path("predictions.csv"))["face"] == ["1"] * 6


def test_growing():
    write_shapes(Path("labelled"), 10), write_shapes(Path("pool"), 250, 1, True)
    for command in commands("growing.md"):
        for table in {"ask.csv", "run/to_label.csv"} & {*command} if command[0] != "suggest" else ():
            answer(table, 1000)
        run(command, *["--steps", "150", "--method", "supervised"] * (command[0] == "grow"))
    assert "At least 95% of them are right" in Path("run/report.html").read_text(encoding="utf-8")
    assert read_table(Path("run2/labels.csv"))["source"].count("asked") == 200


@pytest.mark.parametrize(
    "command", [*commands("data.md"), *commands("data-checks.md"), *commands("data-sets.md")], ids=" ".join
)
def test_the_pages_on_data(command, monkeypatch):
    classes = ["1", "sad", "angry", "contempt", "other", "happy"]
    rows = []
    write_shapes(Path("made"), 8, loose=True)
    for number in range(24):
        image, person, label = Path("made", f"0-{number}.png"), f"p{number % 4}", classes[number % 6]
        for copy in Path("children", f"{person}_{label}_{number}.png"), Path("photos", label, f"{person}_{number}.png"):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(image, copy)
        rows.append(f"{image.as_posix()},{label},{person}\n")
    Path("labels.csv").write_text("path,label,participant\n" + "".join(rows))
    (
        write_shapes(Path("more"), 2, 1, True),
        shutil.copytree("photos", "held-out", ignore=shutil.ignore_patterns("p[0-2]_*")),
    )
    monkeypatch.setitem(downloads.NAMES, "cifar100", lambda folder: shutil.copytree("photos", folder))
    monkeypatch.setenv("FEWLABEL_CACHE", str(Path("cache").resolve()))
    out, text = Path(command[command.index("--out") + 1]), " ".join(command)
    if command[0] == "check":
        run(command)
        assert by_number(read_table(out), "role") == dict.fromkeys(range(3, 24, 4), "labelled")  # the copies of p3
        return

    by_subject = "subject" in text  # then a test share is one whole person
    run(command, "--set", "scores_only=true", *["--set", "test_share=0.25"] * by_subject)
    used, expected = by_number(read_table(out / "labelled.csv"), "label"), dict(enumerate(classes * 4))
    if by_subject:
        (tested,) = {0, 1, 2, 3} - {number % 4 for number in used}
        expected = {number: label for number, label in expected.items() if number % 4 != tested}
    if "merge_classes" in text:
        kept = {"1": "surprise", "sad": "negative", "angry": "negative", "happy": "happy"}
        expected = {number: kept[label] for number, label in expected.items() if label in kept}
    assert used == expected


@pytest.mark.usefixtures("stand_ins")
def test_the_pages_on_training_and_labelling_with_the_default_backbones(monkeypatch):
    """Their commands in turn, but with the classes that the stand-ins know, and a simulated person for the page."""
    pytest.importorskip("onnxscript")

    def person(paths):
        return [list(FRUITS)[int(Path(path).stem.partition("-")[2]) % 3] for path in paths]

    monkeypatch.setattr(fewlabel, "label", partial(fewlabel.label, answer=person), raising=False)
    monkeypatch.setattr(Scratch, "enough_steps", lambda *_: 3)
    for seed, name in enumerate(("labelled", "held-out", "scans", "pool", "new-images", "photos")):
        write_pictures(Path(name), FRUITS, 5, seed, loose=seed > 2)
    shutil.copytree("labelled", "sorted")
    pages = "training.md", "predicting.md", "export.md", "pictures.md", "labelling.md", "../README.md"
    for page in pages:
        if page == "../README.md":  # which makes a run of its own
            shutil.rmtree("run")
        for command in commands(page):
            words = [word.replace("hat,shoes,dress", ",".join(FRUITS)) for word in command]
            if words[0] in ("label", "train") and "--out" in words:  # several pages give these folders one name
                out = words[-1] if words[-2] == "--out" else ""
                words[-1] = {"labelled": "sitting", "run": "scanned" if page == "pictures.md" else "run"}.get(
                    out, words[-1]
                )
            if words == ["label", "labelled"]:
                words[-1] = "sitting"
            if words[0] == "spot-check":
                sheet = read_table(Path(words[-1]))
                write_table(Path(words[-1]), sheet | {"label": person(sheet["path"])})
            done = CliRunner().invoke(app, words, catch_exceptions=False)
            assert done.exit_code == 0, (page, words, done.output)
    predicted, labelled = (read_table(Path(table)) for table in ("predictions.csv", "sitting/labels.csv"))
    for table in predicted, labelled:
        assert sum(map(str.__eq__, table["label"], person(table["path"]))) >= 12  # of 15
    assert all(Path(made).exists() for made in ("named/model", "again/model", "small.onnx", "grown/labels.csv"))


def test_the_pages_on_studies_and_methods():
    """With the first cell of the study's grid for each method."""
    studies, methods = ((DOCS / page).read_text(encoding="utf-8") for page in ("studies.md", "methods.md"))
    study = re.sub(r"\[(\d+), .*\]", r"[\1]", re.search(r"```toml\n(.*?)```", studies, re.DOTALL)[1])
    Path("compare.toml").write_text(f'backbone = "tiny"\nsteps = 4\n{study}')
    Path("agreement.py").write_text(re.search(r"```python\n(# agreement\.py\n.*?)```", methods, re.DOTALL)[1])
    for seed, name in enumerate(("fer2013/train", "fer2013/test", "faces", "pool")):
        write_shapes(Path(name), 16, seed, name == "pool")
    for command in [*commands("studies.md"), *commands("methods.md")]:
        run(command)
    assert {*read_table(Path("compare/results.csv"))["method"]} == {"supervised", "fixmatch", "remixmatch"}
    assert "margin = 0.3" in Path("run/settings.toml").read_text(encoding="utf-8")
