"""The page's server in a thread of this process, on drawings of fruit, and a browser to open it with."""

import queue
import shutil
import threading
import time
import webbrowser
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest
import requests
from needs import missing
from playwright.sync_api import expect, sync_playwright

from fewlabel.api.label import open_loop
from fewlabel.labelling.loop import Loop
from fewlabel.page.demo import demo_arguments
from fewlabel.page.server import serve

expect.set_options(timeout=60_000)


@dataclass
class Served:
    loop: Loop
    ticket: str
    """The address that the browser was started with."""
    address: str
    thread: threading.Thread

    def call(self, verb, **arguments):
        return requests.post(f"{self.address}api/{verb}", json=arguments, timeout=60)


@pytest.fixture
def serving(tmp_path, monkeypatch):
    """``serving(count, **options)`` returns once all images are read."""
    opened = queue.Queue()
    monkeypatch.setattr(webbrowser, "open", opened.put)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1,localhost")

    def start(count=60, **options):
        out = Path(tmp_path, "out")
        loop = stack.enter_context(open_loop(out=out, **demo_arguments(out, count) | options))
        thread = threading.Thread(target=serve, args=[loop], daemon=True)
        thread.start()
        ticket = opened.get(timeout=60)
        served = Served(loop, ticket, requests.get(ticket, timeout=60).url, thread)
        stack.callback(thread.join)
        stack.callback(lambda: thread.is_alive() and served.call("close"))
        while (status := loop.status()).read < status.images or status.phase == "waiting":
            assert not status.error
            time.sleep(0.02)
        return served

    with ExitStack() as stack:
        yield start


@pytest.fixture(scope="module")  # no longer, since Playwright holds this thread's event loop
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        missing("neither chromium nor google-chrome is installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def tabs(browser):
    """``tabs(address)`` opens a tab. A script's error fails the test, and so does a request to anywhere else."""
    faults, contexts = [], []

    def open_tab(address, width=1366, height=768, **device):
        contexts.append(browser.new_context(viewport={"width": width, "height": height}, **device))
        tab = contexts[-1].new_page()
        tab.set_default_timeout(60_000)
        tab.on("pageerror", faults.append)
        tab.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
        tab.goto(address)
        return tab

    yield open_tab
    for context in contexts:
        context.close()
    assert not faults
