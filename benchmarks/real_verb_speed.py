"""Every verb that runs a network, with default settings and real backbones, on a sample of a real folder.

    python benchmarks/real_verb_speed.py clothing/validation --counts 20 100 50

DATA has a folder for each class. Each verb runs as a command from an empty cache, and then as a Python function with
the cache that the command left. The command's time includes start-up, and the function's includes its imports.
"""

import argparse
import json
import random
import shutil
import sys
import tempfile
from pathlib import Path

from measuring import FEWLABEL, measure

_CALL = """
import json, pathlib, sys, time
start = time.perf_counter()
import fewlabel
verb, arguments, options = json.loads(sys.argv[1])
if verb == "label":  # simulated answers: a file's name starts with its class
    options["answer"] = lambda paths: [pathlib.Path(path).name.partition(" ")[0] for path in paths]
getattr(fewlabel, verb)(*arguments, **options)
print(time.perf_counter() - start)
"""


def sampled(data: Path, counts: list[int], folder: Path) -> list[Path]:
    """Labelled, pool and test folders. The classes take turns."""
    by_class = [sorted(each.iterdir()) for each in sorted(data.iterdir()) if each.is_dir()]
    for files in by_class:
        random.Random(0).shuffle(files)
    ordered = iter(file for _, file in sorted((turn, file) for files in by_class for turn, file in enumerate(files)))
    for part, count in ("labelled", counts[0]), ("test", counts[2]), ("pool", counts[1]):
        for _, file in zip(range(count), ordered, strict=False):
            copy = folder / part / ("" if part == "pool" else file.parent.name) / f"{file.parent.name} {file.name}"
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)
    return [folder / part for part in ("labelled", "pool", "test")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--counts", type=int, nargs=3, default=[20, 100, 50], metavar=("LABELLED", "POOL", "TEST"))
    parser.add_argument("--verbs", nargs="+", help="only these; name train too, if one reads its run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (labelled, pool, test), run = sampled(options.data, options.counts, folder), folder / "command-run"
        calls = {
            "check": ([labelled], {"unlabelled": pool, "test": test}, None),
            "train": ([labelled], {"unlabelled": pool}, "run"),
            "evaluate": ([run, test], {}, None),
            "predict": ([run, test], {}, "predictions.csv"),
            "suggest": ([run], {"count": 20}, "ask.csv"),
            "label": ([pool], {"classes": ",".join(each.name for each in labelled.iterdir())}, "labelled"),
            "grow": ([labelled], {"unlabelled": pool}, "grown"),
            "export": ([run], {}, "model.onnx"),
        }
        print("| Verb | Command, empty cache | Python, its cache | Memory |\n|---|---|---|---|")
        for verb, (arguments, given, out) in calls.items():
            if verb not in (options.verbs or [verb]):
                continue
            first, second = (
                given | ({"out": folder / f"{route}-{out}"} if out else {}) for route in ("command", "python")
            )
            python = [
                [sys.executable, "-c", _CALL, json.dumps([verb, arguments, each], default=str)]
                for each in (first, second)
            ]
            command = [*FEWLABEL, verb, *arguments, *(f"--{key}={value}" for key, value in first.items())]
            cold = measure(python[0] if verb == "label" else command, folder / f"cache-{verb}")  # no page waits for us
            warm = measure(python[1], folder / f"cache-{verb}")
            seconds, gigabytes = float(warm.output.split()[-1]), max(cold.gigabytes, warm.gigabytes)
            print(f"| `{verb}` | {cold.seconds:.1f} s | {seconds:.1f} s | {gigabytes:.1f} GB |", flush=True)
            if verb == "train":
                print(json.loads((run / "result.json").read_text(encoding="utf-8"))["plan"], file=sys.stderr)


if __name__ == "__main__":
    main()
