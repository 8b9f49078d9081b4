import re
from pathlib import Path


def test_the_examples_run_and_learn(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["scores"]["accuracy"] > 0.5
    assert (
        sum(row["label"] == str(label) for row, label in zip(names["rows"], names["labels"][1500:], strict=True)) > 150
    )
