"""How soon the labelling page shows its first grid and each next one, in headless Chromium, from an empty cache.

    python benchmarks/page_speed.py clothing
    python benchmarks/page_speed.py scratch-folder --generate 100000
    python benchmarks/page_speed.py scratch-folder --generate 100000 --all-read --backbone tiny

The folder's class folders give the names, and the truth for a stand-in who looks at each grid for two seconds. The
first grid is timed from the start of the command, and each next one from the press of Enter, until all its pictures are
on the page. Memory is the command's peak, mapped files included (Linux only). Other options go to ``fewlabel label``.
"""

import argparse
import os
import re
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from measuring import make_images
from playwright.sync_api import sync_playwright

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from person import answer_screen, running, settled

STOPWATCH = """
window.waits = [];
let pressed, old;
addEventListener("keydown", ({key}) => {
  if (key === "Enter") [pressed, old] = [performance.now(), document.querySelector(".grid")];
}, true);
addEventListener("DOMContentLoaded", () => document.addEventListener("load", () => setTimeout(() => {
  if (!pressed || old.isConnected || !document.querySelector("[data-id]") || document.querySelector(".loading")) return;
  waits.push((performance.now() - pressed) / 1000);
  pressed = undefined;
}), true));
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--generate", type=int, metavar="N", help="fill the folder with N small images, once")
    parser.add_argument("--grids", type=int, default=8)
    parser.add_argument("--look", type=float, default=2, metavar="SECONDS")
    parser.add_argument("--all-read", action="store_true", help="time the next grids only once every image is read")
    options, more = parser.parse_known_args()
    if options.generate:
        make_images(options.folder, options.generate, 0, tinted=True)
    truth = {path.name: path.parent.name for path in options.folder.rglob("*.jpg")}

    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as scratch:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.set_default_timeout(0)
        tab.add_init_script(STOPWATCH)
        arguments = [options.folder, "--classes", ",".join(sorted({*truth.values()})), "--out", f"{scratch}/out", *more]
        start = time.perf_counter()
        with running(*arguments, env=os.environ | {"FEWLABEL_CACHE": f"{scratch}/cache"}) as (process, address):
            tab.goto(address)
            tab.wait_for_function("() => document.querySelector('.tile') && !document.querySelector('.loading')")
            print(f"{len(truth):,} images: the first grid after {time.perf_counter() - start:.1f} s", flush=True)
            if options.all_read:
                tab.wait_for_selector("#reading", state="hidden")
            for _ in range(options.grids):
                if settled(tab) != "teaching":
                    break
                tab.wait_for_timeout(1000 * options.look)
                answer_screen(tab, lambda number: truth[tab.get_attribute(f"[data-id='{number}'] .photo", "title")])
            waits, read = tab.evaluate("waits"), tab.text_content("#reading")
            peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024
    print(f"{len(waits)} next grids: median {statistics.median(waits):.2f} s, longest {max(waits):.2f} s")
    print(f"{read} by then; peak memory {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
