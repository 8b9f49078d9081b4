"""All speed benchmarks, each beside its peer in the same run.

    python benchmarks/speed.py scratch-folder --faces fer2013/train --objects cifar100/train --peer PEER
    python benchmarks/speed.py scratch-folder --only peak verbs

A section is skipped if what it needs is not given. Each is a script beside this one, with further options of its own.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

_CLIP, _DINO = "vit_base_patch{}_clip_224.openai", "vit_small_patch14_dinov2.lvd142m"
SECTIONS = {
    "peak": ["matrix_peak.py"],
    "features": [
        f"feature_speed.py {{faces}} --backbone {_CLIP.format(32)} --size 128 --count 2000",
        f"feature_speed.py {{faces}} --backbone {_CLIP.format(16)} --size 160 --count 300",
        f"feature_speed.py {{objects}} --backbone {_DINO} --size 112 --count 2000",
    ],
    "prediction": ["prediction_speed.py {folder}"],
    "verbs": ["verb_speed.py {folder}"],
    "reading": ["reading.py {faces} --side 48", "reading.py {folder}/photographs --side 224 --make-photographs 64"],
    "scaling": ["scaling.py {folder}"],
    "augmentation": ["augmentation_speed.py --peer {peer} {faces}"],
    "training": ["semilearn_speed.py --peer {peer}", "semilearn_speed.py --peer {peer} --table methods"],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="keeps generated images and models between runs")
    parser.add_argument("--faces", help="class folders of faces")
    parser.add_argument("--objects", help="class folders of other images")
    parser.add_argument("--peer", help="the folder that semilearn is installed in")
    parser.add_argument(
        "--only", nargs="+", choices=SECTIONS, default=list(SECTIONS), metavar="SECTION", help="of %(choices)s"
    )
    options = parser.parse_args()
    given, failed = {key: value for key, value in vars(options).items() if value}, []

    for line in (line for section in options.only for line in SECTIONS[section]):
        try:
            script, *arguments = (part.format(**given) for part in line.split())
        except KeyError as missing:
            print(f"\nSkipped without --{missing.args[0]}: {line}")
            continue
        print("\n##", script, *arguments, flush=True)
        start = time.perf_counter()
        if subprocess.run([sys.executable, Path(__file__).with_name(script), *arguments], check=False).returncode:
            failed.append(script)
        print(f"({time.perf_counter() - start:.0f} s)")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
