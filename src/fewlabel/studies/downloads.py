"""Fetching, ahead of time, everything that runs would otherwise download."""

from collections.abc import Sequence
from pathlib import Path

from fewlabel.data.pixels.detector import load_detector
from fewlabel.data.readers.published.downloads import NAMES, download
from fewlabel.networks.backbones import find_family, pretrained_weights
from fewlabel.recipes.candidates import FOR_FACES, FOR_OTHERS
from fewlabel.recipes.paper import PROTOCOL
from fewlabel.runs.request import SOURCE_KEYS
from fewlabel.studies.jobs import Job


def backbone_files(backbone: str) -> list[Path]:
    """``auto`` stands for every backbone that it may choose, since that depends on the machine and on the images."""
    if backbone == "auto":
        names = dict.fromkeys(each.backbone for each in (*FOR_FACES, *FOR_OTHERS))
        return [file for name in names for file in backbone_files(name)]
    if (family := find_family(backbone)) is None or (weights := pretrained_weights(backbone)) is None:
        return []
    return [weights, *family.further_files(weights)]


def study_files(jobs: Sequence[Job]) -> list[Path]:
    """The runs' weights and the data sets that they give by name. The face detector is fetched too."""
    backbones, sources = set(), set()
    for job in jobs:
        settings = job.request().before_planning()
        if settings.tuning.keeps_weights:
            by_preset = settings.run.preset == "paper" and "backbone" not in job.values
            backbones.add(PROTOCOL["backbone"] if by_preset else settings.run.backbone)
        if settings.data.faces:
            load_detector()
        for source in (job.values.get(key, []) for key in SOURCE_KEYS):
            sources.update(source if isinstance(source, list) else [source])
    files = [file for backbone in sorted(backbones) for file in backbone_files(backbone)]
    return list(dict.fromkeys([*files, *map(download, sorted(sources & NAMES.keys()))]))
