import csv
import json

import pytest
from data.making import excluded, labels, load, read, tree, write

from fewlabel.errors import FewlabelError

FORMS = ["json", "min.json", "csv"]


def export(folder, form, tasks):
    """``tasks`` are pairs of a task's data and its choices by question, written as Label Studio writes them."""
    path = folder / f"export.{form}"
    if form == "json":
        results = [
            [{"from_name": name, "type": "choices", "value": {"choices": said}} for name, said in answers.items()]
            for _, answers in tasks
        ]
        full = [{"data": task[0], "annotations": [{"result": made}]} for task, made in zip(tasks, results, strict=True)]
        return write(path, json.dumps(full))
    records = [
        data
        | {name: said[0] if len(said) == 1 else {"choices": said} for name, said in answers.items()}
        | {"id": n, "annotator": 1, "annotation_id": n, "created_at": f"10:0{n}", "updated_at": n, "lead_time": n / 2}
        for n, (data, answers) in enumerate(tasks)
    ]
    if form == "min.json":
        return write(path, json.dumps(records))
    with write(path, "").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, sorted({key for record in records for key in record}))
        writer.writeheader()
        writer.writerows({k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in r.items()} for r in records)
    return path


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("names", [("my cat (1).png", "grün.png"), ("0a1b2c3d-my_cat_1.png", "ffffffff-grün.png")])
def test_uploads_match_the_originals_and_the_servers_copies(tmp_path, form, names):
    tasks = [
        ({"photo": "/data/upload/7/0a1b2c3d-my_cat_1.png"}, {"animal": ["cat"]}),
        ({"photo": "/data/upload/7/ffffffff-gr%C3%BCn.png"}, {"animal": ["frog"]}),
    ]
    table = export(tmp_path / "downloads", form, tasks)
    assert read(table, images=tree(tmp_path / "far" / "away", *names)) == {names[0]: "cat", names[1]: "frog"}


@pytest.mark.parametrize("form", FORMS)
def test_a_second_question_never_votes(tmp_path, form):
    def table(question):
        answers = {"a.png": ("cat", "sharp"), "b.png": ("dog", "blurry")}
        tasks = [
            ({"image": f"/data/local-files/?d=images/{name}"}, {question: [what], "quality": [how]})
            for name, (what, how) in answers.items()
        ]
        return export(tree(tmp_path, "images/a.png", "images/b.png"), form, tasks)

    assert labels(load(table("choice"))) == {"a.png": "cat", "b.png": "dog"}
    with pytest.raises(FewlabelError, match=r"'animal'.*'quality'.*label_column"):
        load(table("animal"))
    assert labels(load(table("animal"), label_column="quality")) == {"a.png": "sharp", "b.png": "blurry"}


@pytest.mark.parametrize("form", FORMS)
def test_several_choices_are_a_tie_and_no_class(tmp_path, form):
    said = {"a.png": ["cat"], "b.png": ["dog"], "c.png": ["cat", "dog"]}
    data = load(export(tree(tmp_path, *said), form, [({"image": name}, {"choice": said[name]}) for name in said]))
    assert (data.classes, excluded(data)) == (["cat", "dog"], {"c.png": "its labels are tied"})


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("answer", ["cat", None])
def test_our_tasks_come_back_from_any_folder(tmp_path, form, answer):
    root = tree(tmp_path / "far" / "away", "a.png", "b.png")
    ours = {"image": "data:image/jpeg;base64," + "A" * 200_000, "choices": [{"value": "cat"}], "suggested": "dog"}
    ours |= {"root": str(root), "source": "asked", "sampled": ""}
    tasks = [(ours | {"path": "a.png"}, {"label": [answer]} if answer else {}), (ours | {"path": "b.png"}, {})]
    assert read(export(tmp_path / "downloads", form, tasks)) == {"a.png": answer, "b.png": None}
