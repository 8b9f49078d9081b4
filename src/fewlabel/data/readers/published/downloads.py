"""Data sets that anyone may download, by name."""

from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from fewlabel.errors import FewlabelError
from fewlabel.runtime.cache_files import DOWNLOADED
from fewlabel.runtime.clock import off_the_clock
from fewlabel.runtime.files import MARKER, cache_folder, write_text, writing
from fewlabel.runtime.locks import is_unused
from fewlabel.runtime.progress import say

TINY_IMAGENET = {"url": "http://cs231n.stanford.edu/tiny-imagenet-200.zip", "md5": "90528d7ca1a48142e341f4ef8d21d0de"}


def _cifar10(folder: str) -> None:
    from torchvision.datasets import CIFAR10

    CIFAR10(folder, download=True)


def _cifar100(folder: str) -> None:
    from torchvision.datasets import CIFAR100

    CIFAR100(folder, download=True)


def _svhn(folder: str) -> None:
    from torchvision.datasets import SVHN

    for split in ("train", "test"):
        SVHN(folder, split, download=True)


def _tiny_imagenet(folder: str) -> None:
    from torchvision.datasets.utils import download_and_extract_archive

    download_and_extract_archive(download_root=folder, **TINY_IMAGENET)


NAMES: dict[str, Callable[[str], None]] = {
    "cifar10": _cifar10,
    "cifar100": _cifar100,
    "svhn": _svhn,
    "tiny-imagenet": _tiny_imagenet,
}


def names_a_download(name: str, folder: Path) -> bool:
    """What lies in ``folder`` under that name comes first, unless it is a run's or a study's own ``--out``."""
    return name in NAMES and (is_unused(folder / name) or (folder / name / MARKER).exists())


def download(name: str) -> Path:
    """The folder of the named data set, which is fetched into the cache, and its checksum tested, the first time."""
    folder = cache_folder("datasets").resolve() / name
    if not (done := folder / DOWNLOADED).exists():
        say(f"Downloading {name} into {folder}. This happens once, and is not counted in the time budget.")
        with off_the_clock(), writing(folder), FileLock(folder.with_suffix(".lock")):
            if not done.exists():
                _fetch(name, folder)
    return folder


def _fetch(name: str, folder: Path) -> None:
    before = set(folder.rglob("*"))  # which may be the user's own
    try:
        NAMES[name](str(folder))
    except (OSError, RuntimeError) as error:
        raise FewlabelError(f"Cannot download {name}: {error}. Name a folder that holds it instead.") from error
    made = [path for path in folder.rglob("*") if path not in before and path.is_file()]
    write_text(folder / DOWNLOADED, "".join(f"{path.relative_to(folder).as_posix()}\n" for path in made))
