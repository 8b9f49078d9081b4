import subprocess
import sys

import pytest

from fewlabel.runtime.shell import command


def test_this_machines_shell_gives_the_words_back():
    words = ["my photos", "a&b", "{subject}/*/*", "rename_classes={old='new'}", "C:\\my photos\\", 2]
    script = "import sys; print(sys.argv[1:])"
    shown = subprocess.run(command(sys.executable, "-c", script, *words), shell=True, capture_output=True, text=True)
    assert shown.stdout.strip() == str(list(map(str, words)))


@pytest.mark.parametrize(
    ("word", "quoted"),
    [("C:\\photos", "C:\\photos"), ("C:\\my photos\\", '"C:\\my photos\\\\"'), ("a&b", '"a&b"'), ("{a}_*", '"{a}_*"')],
)
def test_windows_gets_double_quotes(monkeypatch, word, quoted):
    monkeypatch.setattr(sys, "platform", "win32")
    assert command("--images", word) == f"--images {quoted}"
