import json
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from data.making import excluded, labels, load, read, tree, write
from hypothesis import given
from hypothesis import strategies as st

from fewlabel.data import limits
from fewlabel.data.readers.columns import refuse_unknown_columns
from fewlabel.data.readers.label_tables import read_label_table
from fewlabel.data.readers.tables import read_table, write_table
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError

ROWS = {"a.png": "NA", "b.png": "None", "c.png": "007", "d.png": None}
CLEAN = "path,label\nimages/a.png,NA\nimages/b.png,None\nimages/c.png,007\nimages/d.png,\n"
BODY = CLEAN.partition("\n")[2]

VARIATIONS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,\n"),
    "title": "Labels, second try\n\n" + CLEAN,
    "title and semicolons": "Labels, second try\n" + CLEAN.replace(",", ";"),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "footer": CLEAN + "Total,4\n",
    "no header": BODY,
    "no header and a constant column": "".join(f"906,{line}\r" for line in BODY.splitlines()),
    "title and no header": "My labels\n" + BODY,
    "other names": "Datei,Gefühl\n" + BODY,
    "other order": "".join(",".join(line.split(",")[::-1]) + "\n" for line in CLEAN.splitlines()),
    "extra columns": "".join(f"{n or ''},{line},rater {n % 2}\n" for n, line in enumerate(CLEAN.splitlines())),
    "short row": CLEAN.replace("d.png,", "d.png"),
    "backslashes": CLEAN.replace("images/", ".\\images\\"),
    "another machine": CLEAN.replace("images/", "C:\\Users\\me\\images\\"),
    "bare names": CLEAN.replace("images/", ""),
    "no extensions": CLEAN.replace("images/", "").replace(".png", ""),
    "another case": CLEAN.replace(".png", ".PNG"),
}


@pytest.fixture
def root(tmp_path):
    tree(tmp_path / "set" / "images", *ROWS)
    return tmp_path / "set"


@pytest.mark.parametrize("variation", VARIATIONS)
def test_ordinary_variations_read_the_same(root, variation):
    result = read(write(root / "labels.csv", VARIATIONS[variation]))
    assert {name.lower(): label for name, label in result.items()} == ROWS


def save_as(path, grid):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in grid:
            book.active.append(row)
        book.save(path)
    elif path.suffix == ".csv":
        write(path, "".join(",".join(cell or "" for cell in row) + "\n" for row in grid))
    elif path.suffix == ".parquet":
        pl.DataFrame(grid[1:], grid[0], orient="row").write_parquet(path)
    else:
        records = [dict(zip(grid[0], row, strict=True)) for row in grid[1:]]
        write(path, json.dumps(records) if path.suffix == ".json" else "\r\n\r\n".join(map(json.dumps, records)))
    return path


@pytest.mark.parametrize("ending", ["xlsx", "parquet", "jsonl", "json"])
def test_every_form_reads_the_same(root, ending):
    path = root / f"labels.{ending}"
    assert read(save_as(path, [["Emotion", "age", "File Name"], *([b, 30, a] for a, b in ROWS.items())])) == ROWS
    assert read(save_as(path, [["file", "label"], ["a.png", 3.0], ["b.png", None]])) == {"a.png": "3", "b.png": None}
    with pytest.raises(FewlabelError, match=path.name):
        read(write(path, "{not what the name says"))


def test_rows_are_numbered_as_a_person_sees_them(root):
    def numbers(table):
        return read_label_table(table, DataSettings(), labels_needed=True).rows.select("row", "label").rows()

    grid = [[], ["Study"], ["path", "label"], ["b.png", "?"], [], ["a.png", "other"]]
    assert numbers(write(root / "a.csv", "\n".join(map(",".join, grid)))) == [(4, "?"), (6, "other")]
    assert numbers(save_as(root / "a.xlsx", grid)) == [(4, "?"), (6, "other")]
    assert numbers(save_as(root / "a.json", [*grid[2:4], grid[5]])) == [(1, "?"), (2, "other")]
    note = {"result": [{"from_name": "label", "value": {"choices": ["x"]}}]}
    tasks = [{"data": {"path": "b.png"}, "annotations": [note, note]}, {"data": {"path": "a.png"}}]
    assert numbers(write(root / "export.json", json.dumps(tasks))) == [(1, "x"), (1, "x"), (2, None)]


def test_a_sheet_with_a_title_a_cover_and_formatted_numbers(root):
    book = openpyxl.Workbook()
    book.active["A1"] = "Read me"
    sheet = book.create_sheet()
    sheet["B2"], sheet["B4"], sheet["C4"], sheet["B5"], sheet["C5"] = "Study", "path", "label", "a.png", 7
    sheet["C5"].number_format = "000"
    book.save(root / "labels.xlsx")
    assert read(root / "labels.xlsx") == {"a.png": "007"}


@pytest.mark.parametrize(
    ("text", "message", "setting"),
    [
        ("path,ann,bob\na.png,x,y\n", "'ann'.*'bob'.*label_column", {"label_column": "bob"}),
        ("path,label,emotion\na.png,x,y\n", "'label'.*'emotion'.*label_column", {"label_column": "Emotion"}),
        ("a.png,x,y\n", "'2'.*'3'.*label_column", {"label_column": 3}),
        ("mask,crop,label\nb.png,a.png,y\n", "'mask'.*'crop'.*path_column", {"path_column": "crop"}),
    ],
)
def test_ambiguous_columns_are_listed_with_the_setting(root, text, message, setting):
    table = write(root / "labels.csv", text)
    with pytest.raises(FewlabelError, match=message):
        read(table)
    assert read(table, **setting) == {"a.png": "y"}


def test_a_bad_json_line_is_named(root):
    with pytest.raises(FewlabelError, match="on line 3"):
        read(write(root / "labels.jsonl", '{"path": "a.png"}\n\n# a note\n'))


def test_a_raters_id_is_never_taken_for_the_label(root):
    assert read(write(root / "labels.csv", "user.id,image\nu1,a.png\nu1,b.png\n")) == {"a.png": None, "b.png": None}


def test_a_mistyped_column_is_refused(root):
    with pytest.raises(FewlabelError, match="no column 'mod'"):
        load(write(root / "labels.csv", "path,label,mood\na.png,x,y\nb.png,y,x\n"), label_column="mod")


@pytest.mark.parametrize(
    ("header", "row", "setting"),
    [
        ("path,label,source,species", "m,web,ant", {"label_column": "speceis"}),
        ("path,crop,label", "b.png,x", {"path_column": "corp"}),
    ],
)
def test_a_misspelt_column_never_gives_way_to_another(root, header, row, setting):
    with pytest.raises(FewlabelError, match=f"no column '{next(iter(setting.values()))}'"):
        read(write(root / "labels.csv", f"{header}\na.png,{row}\n"), **setting)


def test_a_column_must_be_in_one_of_the_tables(root):
    mine = write(root / "mine.csv", "mask,crop,age,mood\nd.png,a.png,1,x\nd.png,b.png,2,y\n")
    ours = write(root / "ask.csv", "path,label,source,preview,my notes\nc.png,y,asked,d.png,hard\n")
    settings = {"path_column": "crop", "label_column": "mood"}
    assert labels(load(mine, ours, **settings)) == {"a.png": "x", "b.png": "y", "c.png": "y"}
    opened = [read_label_table(table, DataSettings(**settings), labels_needed=True) for table in (ours, mine)]
    refuse_unknown_columns(opened, DataSettings(**settings))
    for key, name in settings.items():
        with pytest.raises(FewlabelError, match=f"no column '{name}'"):
            refuse_unknown_columns(opened[:1], DataSettings(**{key: name}))


@pytest.mark.parametrize(("mark", "label"), [(",", "ant; adult"), (";", "ant, adult"), (",", "ant|adult")])
def test_a_label_may_hold_another_delimiter(root, mark, label):
    assert read(write(root / "a.csv", f"a.png{mark}{label}\nb.png{mark}{label}2\n"))["a.png"] == label


@pytest.mark.parametrize(
    ("words", "classes", "finding"),
    [
        ("ant bee -1", "ant bee", None),
        ("ant Unlabelled unlabeled", "ant", None),
        ("0 1 2 -1", "0 1 2", "unlabelled_marker"),
        ("0.0 1.0 2.0 -1.0", "0.0 1.0 2.0", "unlabelled_marker"),
        ("ant \N{MINUS SIGN}1", "ant", None),
        ("-1 0 1", "-1 0 1", "doubtful_class"),
        ("-2 -1 0 2", "-2 -1 0 2", None),
        ("ant bee NA", "ant bee NA", "doubtful_class"),
    ],
)
def test_words_for_no_label(root, words, classes, finding):
    table = save_as(root / "a.csv", [["path", "label"], *zip(ROWS, words.split(), strict=False)])
    found = read_label_table(table, DataSettings(), labels_needed=True)
    assert found.rows["label"].drop_nulls().to_list() == classes.split()
    assert [one["kind"] for one in found.findings] == [finding] * bool(finding)


def test_a_renamed_minus_one_is_a_class(root):
    table = save_as(root / "a.csv", [["path", "label"], *zip(ROWS, ["-1", "0", "1", "2"], strict=True)])
    assert labels(load(table, rename_classes={"-1": "negative"}))["a.png"] == "negative"


@pytest.mark.parametrize("edit", [{"rename_classes": {"NA": ""}}, {"merge_classes": {" ": ["NA", "None"]}}])
def test_a_class_needs_a_name(root, edit):
    with pytest.raises(FewlabelError, match="would have no name"):
        load(write(root / "labels.csv", CLEAN), **edit)


@pytest.mark.parametrize(
    ("no", "yes"), [("0", "1"), (" 0", " 1"), ("0.0", "1.0"), ("0.00e+00", "1.00e+00"), ("FALSE", "TRUE"), ("", "1")]
)
def test_one_hot_columns_are_classes(root, no, yes):
    text = "image_id,X,Y,person,unused\na,1,0,0,0\nb,0,1,0,0\nc,0,0,1,0\nd,0,0,0,0\n"
    table = write(root / "labels.csv", text.translate({ord("0"): no, ord("1"): yes}))
    assert read(table) == {"a.png": "X", "b.png": "Y", "c.png": "person", "d.png": None}


def test_a_one_hot_row_with_two_classes_is_named(root):
    with pytest.raises(FewlabelError, match=r"row 3 \(b.png\) has rust and scab"):
        read(write(root / "labels.csv", "path,rust,scab\na.png,1,0\nb.png,1,1\nc.png,0,1\n"))


def test_a_slip_in_a_one_hot_table_is_named(root):
    text = "path,rust,scab\n" + "a.png,1,0\nb.png,0,1\n" * 3 + "c.png,n/a,0\n"
    with pytest.raises(FewlabelError, match=r"row 8 \(c.png\) has 'n/a' under 'rust'"):
        read(write(root / "labels.csv", text))


def test_an_odd_split_never_makes_test_images_training_images(root):
    text = "path,label,split\na.png,x,Train.\nb.png,y,training set\nc.png,x,test\nd.png,y,{}\n"
    assert labels(load(write(root / "a.csv", text.format("test"))), "test") == {"c.png": "x", "d.png": "y"}
    with pytest.raises(FewlabelError, match=r"row 5 \(d.png\) has the split 'tset'"):
        load(write(root / "a.csv", text.format("tset")))
    assert len(load(write(root / "a.csv", text.format("tset").replace("split", "batch"))).labelled) == 4


def test_a_pasted_no_break_space_is_a_space(root):
    assert (
        read(write(tree(root, "e 1.png") / "a.csv", "e\N{NO-BREAK SPACE}1.png,x\nimages/a.png,y\n"))["e 1.png"] == "x"
    )


def test_yes_or_no_columns_beside_a_label_are_no_classes(root):
    assert read(write(root / "a.csv", "path,target,old,dark\na.png,1,0,0\nb.png,0,1,0\n")) == {
        "a.png": "1",
        "b.png": "0",
    }


def test_names_that_are_not_ascii_survive_excel(tmp_path):
    def through_excel(table):
        """It opens a file without a byte-order mark in the legacy code page, and saves "CSV UTF-8" with one."""
        data = table.read_bytes()
        table.write_bytes(
            data.decode("utf-8-sig" if data.startswith(b"\xef\xbb\xbf") else "cp1252").encode("utf-8-sig")
        )
        return table

    keys = [tree(tmp_path, name) / name for name in ("a.png", "grün.png")]
    write_table(tmp_path / "ask.csv", {"path": keys, "label": ["wach", "müde"]})
    assert read(through_excel(tmp_path / "ask.csv")) == {"a.png": "wach", "grün.png": "müde"}
    write_table(tmp_path / "plain.csv", {"path": keys[:1], "label": ["wach"]})
    assert (tmp_path / "plain.csv").read_bytes() == b"path,label\r\na.png,wach\r\n"


def test_a_neighbours_files_are_taken_only_where_the_layout_vouches_for_them(tmp_path):
    tree(tmp_path / "other", *ROWS)
    table = write(tmp_path / "labels" / "labels.csv", VARIATIONS["bare names"])
    with pytest.raises(FewlabelError, match=r"--images .*other"):
        read(table)
    assert read(write(table, CLEAN.replace("images/", "other/"))) == ROWS


def test_two_image_folders_need_the_images_option(root):
    tree(root / "crops", *ROWS)
    table = write(root / "labels.csv", VARIATIONS["bare names"])
    with pytest.raises(FewlabelError, match="--images"):
        load(table)
    assert all("crops" in key for key in load(table, images=root / "crops").labelled.keys)


def test_images_are_found_beside_the_tables_folder_and_in_subfolders(root):
    assert read(write(root / "notes" / "labels.csv", VARIATIONS["bare names"])) == ROWS
    tree(root / "deep", "x/1/p.png", "y/2/q.png")
    assert read(write(root / "deep" / "labels.csv", "p.png,1\nq.png,2\n")) == {"p.png": "1", "q.png": "2"}


def test_same_names_in_other_folders_are_never_swapped_in(root):
    tree(root, "train/a.png", "train/b.png", "test/x/1/a.png", "test/y/2/b.png")
    data = load(write(root / "test" / "labels.csv", "a.png,1\nb.png,2\n"))
    assert all(Path(key).is_relative_to(root / "test") for key in data.labelled.keys)
    with pytest.raises(FewlabelError, match="--images"):
        read(write(root / "train" / "labels.csv", "cat/a.png,1\ndog/a.png,2\n"))


def test_a_missing_image_is_listed_and_an_empty_label_is_unlabelled(root):
    data = load(write(root / "labels.csv", CLEAN + "images/gone.png,NA\n"))
    assert (data.classes, len(data.pool), excluded(data)) == (["007", "NA", "None"], 1, {"gone.png": "file not found"})


def test_split_and_subject_columns(root):
    text = "path,who,mood,split\na.png,p,x,train\nb.png,p,y,train\nc.png,q,x,Test\nd.png,p,y,test\n"
    data = load(write(root / "labels.csv", text), subject="who")
    assert labels(data, "test") == {"c.png": "x", "d.png": "y"}
    assert len({*data.labelled.groups, data.test.groups[1]}) == 1 != len(set(data.test.groups))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rows"),
        (b"path,label\n", "no rows"),
        (b"path,label\na.png,g\xe2t\xe9\n", "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b'path,label\na.png,"x\nb.png,y\n', "line 2 .*quotes"),
        (b"path,label\nx.png,1\n", "Cannot find the images.*--images"),
    ],
)
def test_a_bad_table_gets_its_cause(root, content, message):
    (root / "labels.csv").write_bytes(content)
    with pytest.raises(FewlabelError, match=message):
        read(root / "labels.csv")


@pytest.mark.parametrize("limit", ["TABLE_BYTES", "TABLE_ROWS", "TABLE_CELLS"])
@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet", "jsonl"])
def test_tables_past_a_limit_are_refused(root, monkeypatch, ending, limit):
    table = save_as(root / f"labels.{ending}", [["path", "label"], *map(list, ROWS.items())])
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(FewlabelError, match="limit"):
        read(table)


def test_one_far_off_cell_is_refused_not_allocated(root):
    book = openpyxl.Workbook()
    book.active.append(["path", "label"])
    book.active["XFD100000"] = 1
    book.save(root / "labels.xlsx")
    with pytest.raises(FewlabelError, match="limit"):
        read(root / "labels.xlsx")


def test_a_suggestion_is_never_a_label(root):
    text = "path,suggested,label,source,sampled\na.png,x,y,asked,\nb.png,x,x,given,f-2\nc.png,x,,asked,\n"
    data = load(write(root / "ask.csv", text))
    assert labels(data) == {"a.png": "y", "b.png": "x"}
    assert (list(data.labelled.label_sources), list(data.labelled.sampled)) == (["asked", "given"], ["", "f-2"])
    assert read(write(root / "ask.csv", "path,suggested\na.png,x\n")) == {"a.png": None}


def test_label_studio_counts_only_peoples_answers(root, tmp_path):
    def task(name, *answers, cancelled=False):
        def note(answer):
            return {"was_cancelled": cancelled, "result": [{"value": {"choices": [answer]}}]}

        data = {"image": "/upload/1.png", "path": f"images/{name}", "root": str(root), "source": "asked"}
        return {"data": data, "annotations": list(map(note, answers)), "predictions": [note("guess")]}

    tasks = [task("a.png", "x"), task("b.png", "y", "x", "y"), task("c.png", "x", cancelled=True), task("d.png")]
    data = load(write(tmp_path / "downloads" / "export.json", json.dumps(tasks)))
    assert labels(data) == {"a.png": "x", "b.png": "y"}
    assert (set(data.labelled.label_sources), len(data.pool)) == ({"asked"}, 2)


def test_written_paths_are_relative_and_formulas_stay_text(tmp_path):
    keys = [str(tree(tmp_path, name) / name) for name in ("out/=a.png", "images/ b.png", "out/ c.png")]
    table = tmp_path / "out" / "labels.csv"
    columns = {"path": keys, "label": ["=1+1", "-1", "@x"], "confidence": [0.5, float("nan"), None]}
    write_table(table, columns | {"source": ["given"] * 3})
    assert table.read_text().splitlines()[1:3] == ["./=a.png,'=1+1,0.5,given", "../images/ b.png,-1,,given"]
    assert read(table) == {"=a.png": "=1+1", " b.png": "-1", " c.png": "@x"}


@given(st.lists(st.text("=+-@'\",;|\t\r\n a1é", max_size=6), min_size=2, max_size=8, unique=True))
def test_any_text_reads_back_exactly(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("table") / "table.csv"
    columns = {"path": [str(number) for number in range(len(texts))], "label": texts, f"p_{texts[0]}": texts}
    write_table(path, columns)
    assert read_table(path) == columns
