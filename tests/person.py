"""Someone at the labelling page, who uses the keyboard alone. Also used by ``benchmarks/page_speed.py``."""

import re
import subprocess
import sys
import threading
from contextlib import contextmanager

_READY = """() => {
  const {screen} = document.body.dataset;
  const unready = '[aria-busy=true], .loading, #confirm:disabled, dialog[open]:not(.zoom)';
  return !['waiting', 'writing'].includes(screen) && !document.querySelector(unready) && screen;
}"""


def settled(tab):
    """The name of the screen, once it waits for the person."""
    return tab.wait_for_function(_READY, polling=20).json_value()


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)
    return settled(tab)


def find(tab, text):
    """Take the first thing that the finder offers for ``text``."""
    tab.keyboard.type(f"/{text}\n")


def shown(tab):
    """The id of each image on the screen, and the answer that it has there."""
    pairs = tab.evaluate("[...document.querySelectorAll('[data-id]')].map(({dataset: d}) => [d.id, d.word ?? ''])")
    return {int(number): word for number, word in pairs}


def keys_of_classes(tab):
    rows = (
        "[...document.querySelectorAll('.class')].map(row => [row.dataset.name, row.querySelector('kbd')?.innerText])"
    )
    return dict(tab.evaluate(rows))


def answer_screen(tab, truth):
    """Answer the grid or the check question, from ``truth(id)``. Returns what was answered."""
    screen, keys, guesses = settled(tab), keys_of_classes(tab), shown(tab)
    answers = {number: truth(number) for number in guesses}
    for number, word in answers.items():
        tab.keyboard.press("ArrowRight" if word == guesses[number] else keys[word])
    if screen == "teaching":
        tab.keyboard.press("Enter")
    settled(tab)
    return answers


@contextmanager
def running(*arguments, **options):
    """``fewlabel label`` in a process of its own. Yields the process and the address that it printed."""
    command = [sys.executable, "-m", "fewlabel", "label", *map(str, arguments), "--no-browser"]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)
    try:
        said = ""
        while not (address := re.search(r"http://127\S+", said)):
            line = process.stderr.readline()
            assert line, f"It ended with: {said}"
            said += line
        threading.Thread(target=process.stderr.read, daemon=True).start()
        yield process, address[0]
    finally:
        process.kill()
        process.wait()
