import json

import tomli_w
from typer.testing import CliRunner

from fewlabel.cli import app


def test_the_command_passes_on_data_changes_and_filters(base, folders, tmp_path):
    file = tmp_path / "study.toml"
    file.write_text(tomli_w.dumps(base | {"labelled": "$mine", "grid": {"method": ["supervised", "vat"]}}))
    command = ["study", str(file), "--out", str(tmp_path / "out"), "--only", "method=supervised"]
    assert "--data mine=FOLDER" in str(CliRunner().invoke(app, command).exception)

    command += ["--data", f"mine={folders / 'train'}", "--set", "labels_per_class=[2, 99]"]
    done = CliRunner().invoke(app, [*command, "--json"])
    assert done.exit_code == 1
    runs = json.loads(done.stdout)["runs"]
    assert [(run["labels_per_class"], run["status"]) for run in runs] == [(2, "finished"), (99, "failed")]
    listed = CliRunner().invoke(app, [*command, "--dry-run"]).stdout
    assert "finished  supervised labels_per_class=2" in listed
    assert "1 of 2 runs are to do" in listed


def test_without_a_file_it_lists_the_ready_studies():
    assert "fer-table-1" in CliRunner().invoke(app, ["study"]).stdout
