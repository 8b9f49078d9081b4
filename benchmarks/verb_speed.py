"""Every verb, through the command line and Python, from an empty cache and from the one that this leaves.

    python benchmarks/verb_speed.py scratch-folder --sizes small

The images are generated. The default backbone is `tiny`, so that the times are those of all else that a verb does.
A command's time includes start-up. In Python, the warm call follows the cold one in the same process.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import tomli_w
from measuring import FEWLABEL, SIDE, make_images, measure

SIZES = {"small": (100, 400, 100), "large": (500, 30_000, 3_000)}  # labelled, pool and test images
SIZELESS = "methods", "demo", "export", "cache"  # they read no source
_CALLS = """
import json, sys, time
import fewlabel
for arguments, options in json.loads(sys.argv[2]):
    start = time.perf_counter()
    getattr(fewlabel, sys.argv[1])(*arguments, **options)
    print(time.perf_counter() - start)
"""


def calls(labelled, pool, test, folder, backbone):
    """A verb's arguments, options, and the name of what it writes. Later verbs read what earlier ones wrote."""
    sources = {"unlabelled": pool, "test": test}
    recipe = {"backbone": backbone, "tune": "head", "steps": 200} | ({"size": SIDE} if backbone == "tiny" else {})
    grid = {"labelled": labelled, **sources, **recipe, "grid": {"method": ["supervised", "fixmatch"]}}
    run, grown, study = folder / "command-cold-run", folder / "command-cold-grown", folder / "study.toml"
    study.write_text(tomli_w.dumps(json.loads(json.dumps(grid, default=str))), encoding="utf-8")
    return {
        "methods": ([], {}, None),
        "check": ([labelled], sources, None),
        "demo": ([], {}, "demo"),
        "train": ([labelled], sources | recipe, "run"),
        "predict": ([run, pool], {}, "predictions.csv"),
        "evaluate": ([run, test], {}, None),
        "export": ([run], {}, "model.onnx"),
        "suggest": ([run], {"count": 20}, "ask.csv"),
        "grow": ([labelled], sources | recipe | {"precision": 0.6}, "grown"),
        "spot_check": ([grown], {"count": 20}, "check.csv"),
        "study": ([study], {}, "study"),
        "cache": (["show"], {}, None),
    }


def time_verb(verb, call, folder, routes):
    """Cold seconds, warm seconds and peak gigabytes, for each route."""
    arguments, options, out = call
    for route in routes:
        cache = folder / f"cache-{verb}-{route}"
        both = [options | ({"out": folder / f"{route}-{state}-{out}"} if out else {}) for state in ("cold", "warm")]
        if route == "python":
            described = json.dumps([(arguments, each) for each in both], default=str)
            measured = measure([sys.executable, "-c", _CALLS, verb, described], cache)
            yield *map(float, measured.output.split()[-2:]), measured.gigabytes
        else:
            flags = [[f"--{key}={value}" for key, value in each.items()] for each in both]
            cold, warm = (measure([*FEWLABEL, verb.replace("_", "-"), *arguments, *each], cache) for each in flags)
            yield cold.seconds, warm.seconds, max(cold.gigabytes, warm.gigabytes)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="keeps the generated images")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--verbs", nargs="+", help="only these; name train or grow too, if one reads their run")
    parser.add_argument("--backbone", default="tiny")
    parser.add_argument("--no-python", action="store_true", help="time the command line only")
    options = parser.parse_args()
    routes = ["command"] if options.no_python else ["command", "python"]

    for size in options.sizes:
        counts = SIZES[size]
        sources = [
            make_images(options.folder.resolve() / f"{size}{n}", count, n, tinted=True)
            for n, count in enumerate(counts)
        ]
        print("\n{:,} labelled, {:,} pool and {:,} test images\n".format(*counts))
        print("| Verb |", *(f"{route.title()}, cold | Warm | Memory |" for route in routes))
        print("|---" * (1 + 3 * len(routes)) + "|")
        with tempfile.TemporaryDirectory(dir=options.folder.resolve()) as scratch:
            for verb, call in calls(*sources, Path(scratch), options.backbone).items():
                if verb in (options.verbs or [verb]) and (size == "small" or verb not in SIZELESS):
                    figures = time_verb(verb, call, Path(scratch), routes)
                    cells = ["{:.2f} s | {:.2f} s | {:.2f} GB |".format(*each) for each in figures]
                    print(f"| `{verb.replace('_', '-')}` |", *cells, flush=True)


if __name__ == "__main__":
    main()
